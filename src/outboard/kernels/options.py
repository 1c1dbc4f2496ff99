"""What of a program's meaning comes from outside its text: options, and each member's macros."""

import re
import shlex

from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.messages import Unit

_MEANINGFUL = re.compile(r"-[DU].+|-cl-std=CL[\d.]+|-cl-(fast-relaxed-math|finite-math-only)", re.S)
_HARMLESS = re.compile(r"-cl-(?!std|ext)[\w=.-]+|-[wg]|-W[\w=-]+|-O\w?")

COMMENT_OR_LITERAL = r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_CONDITIONAL = re.compile(r"^[ \t]*(?:#|%:)[ \t]*(?:el)?if(?:n?def)?\b(.*)", re.M)
_DEFINITION = re.compile(r"^[ \t]*(?:#|%:)[ \t]*define[ \t]+(\w+)(.*)", re.M)
_NAME = re.compile(r"\b[A-Za-z_]\w*", re.A)
_VERSION = re.compile(r"\b__(?:OPENCL|clang|GNUC)\w*", re.A)


def arguments(options: str) -> list[str]:
    """The options that bear on parsing, as libclang takes them."""
    try:
        words = iter(shlex.split(options))
    except ValueError as error:
        raise NotUnderstood(f"the build options cannot be read: {error}") from None
    kept = ["-cl-std=CL1.2"]
    for word in words:
        if word in ("-D", "-U"):
            word += next(words, "")
        if _MEANINGFUL.fullmatch(word):
            kept.append(word)
        elif not _HARMLESS.fullmatch(word):
            raise NotUnderstood(f"the build option {word} is not understood")
    return kept


def wanted_macros(unit: Unit) -> tuple[str, ...]:
    """The names that could steer the preprocessor differently on different members."""
    text = b"\n".join([unit.source, *unit.headers.values()]).replace(b"\xef\xbb\xbf", b"")
    code = re.sub(r"\\[ \t]*\n", "", re.sub(r"\r\n?", "\n", text.decode("latin-1")))
    code = re.sub(COMMENT_OR_LITERAL, " ", code, flags=re.S)
    given = dict(a[2:].partition("=")[::2] for a in arguments(unit.options) if a.startswith("-D"))
    bodies: dict[str, str] = {}
    for name, body in [*_DEFINITION.findall(code), *given.items()]:
        name = name.partition("(")[0]
        bodies[name] = f"{bodies.get(name, '')} {body}"

    names = set(_VERSION.findall(" ".join([code, *given.values()])))
    pending = _CONDITIONAL.findall(code)
    while pending:
        condition = pending.pop()
        if "##" in condition or "__has_" in condition:
            raise NotUnderstood("a conditional depends on the compiler in a way that is not known")
        new = set(_NAME.findall(condition)) - names
        names |= new
        pending += (bodies[name] for name in new if name in bodies)
    return tuple(sorted(names - {"defined", "__VA_ARGS__"} - given.keys()))


def imitate(macros: dict[str, int | None]) -> bytes:
    """A header that gives libclang one member's macros."""
    lines = []
    for name, value in macros.items():
        # The standard fixes what the likes of FLT_MAX are, and a member reports only integers.
        if value is None or name.startswith(("_", "cl_")):
            lines.append(f"#undef {name}")
        if value is not None:
            lines += (f"#ifndef {name}", f"#define {name} {value}", "#endif")
    return "\n".join([*lines, ""]).encode()
