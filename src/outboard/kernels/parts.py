"""A program rewritten so that, in a part, the work-item functions describe the whole launch.

The whole range arrives as two more arguments, which each function that needs them passes on.
"""

import re
import struct
from collections.abc import Iterator

from outboard.kernels import lowering
from outboard.kernels.builtins import NEED_WHOLE
from outboard.kernels.source import MAIN, Source
from outboard.kernels.syntax import Function, NotUnderstood
from outboard.protocol.messages import Range, Unit

_PARAMETERS = b"uint4 outboard_offset, uint4 outboard_size"
_ARGUMENTS = b"outboard_offset, outboard_size"
_PRELUDE = b"""\
size_t outboard_pick(uint4 v, uint d) { return d == 0 ? v.x : d == 1 ? v.y : d == 2 ? v.z : v.w; }
size_t outboard_group_id(uint4 offset, uint d) {
    if (d > 2) return 0;
    return get_group_id(d) + (uint)(get_global_offset(d) - outboard_pick(offset, d))
        / (uint)get_local_size(d);
}
size_t outboard_num_groups(uint4 size, uint d) {
    return d > 2 ? 1 : (uint)outboard_pick(size, d) / (uint)get_local_size(d);
}
size_t outboard_linear_id(uint4 offset, uint4 size) {
    return ((get_global_id(2) - offset.z) * size.y + get_global_id(1) - offset.y) * size.x
        + get_global_id(0) - offset.x;
}
#undef get_group_id
#undef get_num_groups
#undef get_global_size
#undef get_global_offset
#undef get_global_linear_id
#define get_group_id(d) outboard_group_id(outboard_offset, d)
#define get_num_groups(d) outboard_num_groups(outboard_size, d)
#define get_global_size(d) outboard_pick(outboard_size, d)
#define get_global_offset(d) outboard_pick(outboard_offset, d)
#define get_global_linear_id() outboard_linear_id(outboard_offset, outboard_size)
#line 1
"""
_EMPTY_LIST = re.compile(rb"\(\s*(void\s*)?\Z")

_Edit = tuple[str, int, bytes]
"""A file, the offset of a closing parenthesis in it, and what to add to that list."""


def extra_arguments(offset: Range, size: Range) -> tuple[bytes, ...]:
    return tuple(
        struct.pack("<4I", *given, *[absent] * (4 - len(given)))
        for given, absent in ((offset, 0), (size, 1))
    )


def needing_whole(functions: dict[int, Function]) -> set[int]:
    """The keys of the functions that reach one of `NEED_WHOLE`."""
    found: set[int] = set()
    while more := {
        key
        for key, function in functions.items()
        if key not in found
        for callee in function.callees
        if callee.function in found or (callee.function is None and callee.name in NEED_WHOLE)
    }:
        found |= more
    return found


def rewrite(source: Source, functions: dict[int, Function]) -> Unit:
    needy = needing_whole(functions)
    files = dict(source.files)
    for file, offset, addition in sorted(set(_edits(source, functions, needy)), reverse=True):
        before, after = files[file][:offset], files[file][offset:]
        if empty := _EMPTY_LIST.search(before, max(before.rfind(b"("), 0)):
            files[file] = before[: empty.start() + 1] + addition + after
        else:
            files[file] = before + b", " + addition + after
    unit = Unit(
        _PRELUDE + files[MAIN].removeprefix(b"\xef\xbb\xbf"),
        source.unit.options,
        {name: files[name] for name in source.unit.headers},
    )

    # Macros can turn an edit of the text into something else, so see what it has become.
    try:
        result = lowering.functions(Source(unit, source.macros))
    except NotUnderstood:
        result = {}
    expected = [(f.name, len(f.parameters) + 2 * (key in needy)) for key, f in functions.items()]
    own = [f for f in result.values() if not f.name.startswith("outboard_")]
    if expected != [(f.name, len(f.parameters)) for f in own] or any(
        callee.name in NEED_WHOLE for f in own for callee in f.callees
    ):
        line = functions[min(needy)].body.line
        raise NotUnderstood(f"{line}: macros keep the whole range from being passed to this code")
    return unit


def _edits(source: Source, functions: dict[int, Function], needy: set[int]) -> Iterator[_Edit]:
    for key in needy:
        for cursor in functions[key].declarations:
            in_macro = not source.is_plain(cursor.extent.end)
            last = list(cursor.get_arguments())[-1:]
            anchor = (last or [cursor])[0].location
            yield *source.closing(anchor, spelled=in_macro, depth=len(last)), _PARAMETERS
        for callee in functions[key].callees:
            if callee.function in needy:
                end = callee.cursor.extent.end
                if source.is_plain(end):
                    yield source.file_of(end), end.offset - 1, _ARGUMENTS
                else:
                    yield *source.closing(callee.cursor.location, spelled=True, depth=0), _ARGUMENTS
