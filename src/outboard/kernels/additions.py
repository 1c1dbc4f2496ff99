"""All that `parts` may add to a program. A client with no libclang checks a server's work by it."""

import re

from outboard.cl import text
from outboard.protocol.messages import Recipe

PARAMETERS = "outboard_range outboard_offset, outboard_range outboard_size"
ARGUMENTS = "outboard_offset, outboard_size"
DEFINITIONS = f"""\
typedef uint4 outboard_range;
size_t outboard_pick(outboard_range outboard_v, uint outboard_d) {{
    return outboard_d == 0 ? outboard_v.s0 : outboard_d == 1 ? outboard_v.s1
        : outboard_d == 2 ? outboard_v.s2 : outboard_v.s3;
}}
size_t outboard_get_global_size(uint outboard_d, {PARAMETERS}) {{
    return outboard_pick(outboard_size, outboard_d);
}}
size_t outboard_get_global_offset(uint outboard_d, {PARAMETERS}) {{
    return outboard_pick(outboard_offset, outboard_d);
}}
size_t outboard_get_group_id(uint outboard_d, {PARAMETERS}) {{
    if (outboard_d > 2) return 0;
    uint outboard_gap = get_global_offset(outboard_d) - outboard_pick(outboard_offset, outboard_d);
    return get_group_id(outboard_d) + outboard_gap / (uint)get_local_size(outboard_d);
}}
size_t outboard_get_num_groups(uint outboard_d, {PARAMETERS}) {{
    if (outboard_d > 2) return 1;
    return (uint)outboard_pick(outboard_size, outboard_d) / (uint)get_local_size(outboard_d);
}}
size_t outboard_get_global_linear_id({PARAMETERS}) {{
    return ((get_global_id(2) - outboard_offset.s2) * outboard_size.s1 + get_global_id(1)
        - outboard_offset.s1) * outboard_size.s0 + get_global_id(0) - outboard_offset.s0;
}}
"""
REPLACED = frozenset(re.findall(r"size_t outboard_(get_\w+)", DEFINITIONS))
"""The functions whose answers a global offset alone would get wrong."""
PRELUDE = (
    DEFINITIONS
    + "".join(
        f"#undef {name}\n#define {name}(d) outboard_{name}(d, {ARGUMENTS})\n"
        for name in sorted(REPLACED - {"get_global_linear_id"})
    )
    + "#undef get_global_linear_id\n"
    + f"#define get_global_linear_id() outboard_get_global_linear_id({ARGUMENTS})\n#line 1\n"
)

_ADDED = rf"(, )?({PARAMETERS}|{ARGUMENTS})|(?<=\()\s*(void\s*)?(?=\))".encode()


def only_adds(original: Recipe, rewritten: Recipe) -> bool:
    """Whether two programs are the same text, but for the prelude and the whole range."""

    def stripped(recipe: Recipe, first: bytes) -> object:
        files = [
            (unit.options, name, re.sub(_ADDED, b"", content))
            for unit in recipe.units
            for name, content in (("", unit.source.removeprefix(first)), *unit.headers.items())
        ]
        return recipe.stage, recipe.link_options, files

    return stripped(original, text.BYTE_ORDER_MARK) == stripped(rewritten, PRELUDE.encode())
