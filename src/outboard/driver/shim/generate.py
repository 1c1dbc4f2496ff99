"""Writes the shim's entry points, its dispatch table and its constants, at build time."""

import json
import sys
from pathlib import Path

from outboard.cl import constants, signatures
from outboard.protocol import shim
from outboard.transport.starter import STARTER

# For each kind: its letter in a call's format, and its C parameters.
KINDS = {
    "pointer": ("p", ["void *"]),
    "source": ("d", ["void *"]),
    "pattern": ("f", ["void *"]),
    "target": ("o", ["void *"]),
    "event": ("e", ["void *"]),
    "uint": ("u", ["uint32_t"]),
    "int": ("i", ["int32_t"]),
    "bits": ("z", ["uint64_t"]),
    "size": ("z", ["size_t"]),
    "string": ("s", ["const char *"]),
    "list": ("l", ["uint32_t", "void *"]),
    "triple": ("t", ["void *"]),
    "range": ("r", ["void *"]),
    "value": ("v", ["size_t", "void *"]),
    "answer": ("a", ["size_t", "void *", "size_t *"]),
    "answer!": ("A", ["size_t", "void *", "size_t *"]),
    "status": ("", ["int32_t *"]),
    "status!": ("o", ["int32_t *"]),
}

_BLOCKING = (
    *("clFinish", "clWaitForEvents", "clEnqueueRead", "clEnqueueMap"),
    *("clCreateContext", "clBuildProgram", "clCompileProgram", "clLinkProgram"),
)

# Destructors make these calls after the driver has gone, with nothing left to wait for or to free.
_TIDYING = ("clRelease", "clRetain", "clFlush", "clFinish", "clWaitForEvents")

_CODES = ("OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY", "INVALID_VALUE")


def write(folder: Path) -> Path:
    """Writes a header and a C file, and returns the latter."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocabulary.h").write_text(_header())
    (folder / "entry_points.c").write_text(_entry_points())
    return folder / "entry_points.c"


def _header() -> str:
    values = {name: getattr(constants, name) for name in _CODES}
    values |= {name: value for name, value in vars(shim).items() if type(value) is int}
    for group in (shim.Order, shim.Keep, shim.Own):
        values |= {f"{group.__name__.upper()}_{each.name}": each.value for each in group}
    values |= {f"SLOT_{row[0]}": slot for slot, row in enumerate(signatures.rows())}
    return "".join(f"#define {name} ({value})\n" for name, value in values.items())


def _entry_points() -> str:
    rows = signatures.rows()
    slots = ", ".join(name if kinds or fixed else "NULL" for name, kinds, fixed in rows)
    boot = Path(__file__).with_name("boot.py").read_text()
    return "\n".join(
        [
            '#include "shim.h"',
            *(_function(slot, *row) for slot, row in enumerate(rows) if row[1] or row[2]),
            f"void *const dispatch[] = {{{slots}}};",
            f"const char starter[] = {json.dumps(STARTER)};",
            f"const char boot[] = {json.dumps(boot)};\n",
        ]
    )


def _function(slot: int, name: str, kinds: list[str], fixed: str) -> str:
    if fixed == "shim":
        return f"extern void {name}(void);"
    types = [c_type for kind in kinds for c_type in KINDS[kind][1]]
    names = [f"a{index}" for index in range(len(types))]
    parameters = ", ".join(map(" ".join, zip(types, names, strict=True))) or "void"
    words = ", ".join("(uintptr_t)" * ("*" in t) + n for t, n in zip(types, names, strict=True))
    letters = "".join(KINDS[kind][0] for kind in kinds)
    blocking = int(name.startswith(_BLOCKING))
    call = f'&(struct call){{{slot}, {blocking}, "{letters}", (uint64_t[]){{{words}}}}}'

    if kinds and kinds[-1].startswith("status"):
        status = names[-1]
        body = f"return perform({call}, {status});"
        if fixed:
            body = f"if ({status}) *{status} = {getattr(constants, fixed)}; return NULL;"
        return f"EXPORT void *{name}({parameters}) {{ {body} }}"

    body = f"int32_t status; perform({call}, &status); return status;"
    if fixed:
        body = f"return {getattr(constants, fixed)};"
    elif name.startswith(_TIDYING):
        waits = name in ("clFinish", "clWaitForEvents")  # A lost host must not pass for success.
        body = f"if (ended({int(not waits)})) return 0; {body}"
    elif name == "clEnqueueUnmapMemObject":
        # The caller will release the event, so it needs some handle: the queue's will do.
        body = f"if (ended(0)) {{ if (a5) *(void **)a5 = a0; return 0; }} {body}"
    return f"EXPORT int32_t {name}({parameters}) {{ {body} }}"


if __name__ == "__main__":
    write(Path(sys.argv[1]))
