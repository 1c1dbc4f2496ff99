"""Writes the shim's entry points and dispatch table, at build time."""

import json
from pathlib import Path

from outboard.cl import constants, signatures

# For each kind: its letter in `call`'s format, and its C parameters.
KINDS = {
    "pointer": ("p", ["void *"]),
    "uint": ("u", ["uint32_t"]),
    "int": ("i", ["int32_t"]),
    "bits": ("b", ["uint64_t"]),
    "size": ("z", ["size_t"]),
    "string": ("s", ["const char *"]),
    "list": ("l", ["uint32_t", "void *"]),
    "triple": ("t", ["void *"]),
    "range": ("r", ["void *"]),
    "value": ("v", ["size_t", "void *"]),
    "answer": ("a", ["size_t", "void *", "size_t *"]),
    "answer!": ("A", ["size_t", "void *", "size_t *"]),
    "status": ("", ["int32_t *"]),
    "status!": ("p", ["int32_t *"]),
}

_BLOCKING = (
    *("clFinish", "clWaitForEvents", "clEnqueueRead", "clEnqueueMap"),
    *("clCreateContext", "clBuildProgram", "clCompileProgram", "clLinkProgram"),
)

# Destructors make these calls after Python has gone, when nothing is left to wait for or to free.
_TIDYING = ("clRelease", "clRetain", "clFlush", "clFinish", "clWaitForEvents")


def entry_points() -> str:
    """The whole C file."""
    rows = signatures.rows()
    slots = ", ".join(name if kinds or fixed else "NULL" for name, kinds, fixed in rows)
    boot = Path(__file__).with_name("boot.py").read_text()
    return "\n".join(
        [
            '#include "shim.h"',
            *(_function(slot, *row) for slot, row in enumerate(rows) if row[1] or row[2]),
            f"void *const dispatch[] = {{{slots}}};",
            f"const char table[] = {json.dumps(signatures.TABLE)};",
            f"const char boot[] = {json.dumps(boot)};\n",
        ]
    )


def _function(slot: int, name: str, kinds: list[str], fixed: str) -> str:
    if fixed == "shim":
        return f"extern void {name}(void);"
    types = [c_type for kind in kinds for c_type in KINDS[kind][1]]
    arguments = [f"a{index}" for index in range(len(types))]
    parameters = ", ".join(map(" ".join, zip(types, arguments, strict=True))) or "void"
    letters = "*" * name.startswith(_BLOCKING) + "".join(KINDS[kind][0] for kind in kinds)
    passed = f'"{letters}", {", ".join(arguments)}'

    if kinds and kinds[-1].startswith("status"):
        status = arguments[-1]
        body = f"return call({slot}, {status}, {passed});"
        if fixed:
            body = f"if ({status}) *{status} = {getattr(constants, fixed)}; return NULL;"
        return f"EXPORT void *{name}({parameters}) {{ {body} }}"

    body = f"int32_t status; call({slot}, &status, {passed}); return status;"
    if fixed:
        body = f"return {getattr(constants, fixed)};"
    elif name.startswith(_TIDYING):
        body = f"if (ended()) return 0; {body}"
    elif name == "clEnqueueUnmapMemObject":
        # The caller will release the event, so it needs some handle: the queue's will do.
        body = f"if (ended()) {{ if (a5) *(void **)a5 = a0; return 0; }} {body}"
    return f"EXPORT int32_t {name}({parameters}) {{ {body} }}"
