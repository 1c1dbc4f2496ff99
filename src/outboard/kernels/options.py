"""What of a program's meaning comes from outside its text: options, and each member's macros."""

import re
import shlex
from typing import NamedTuple

from outboard.cl import text
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.messages import Unit

_MEANINGFUL = re.compile(
    r"-[DU].+|-cl-std=CL[\d.]+|-cl-(fast-relaxed-math|finite-math-only|single-precision-constant)",
    re.S,
)
_HARMLESS = re.compile(r"-cl-(?!std|ext)[\w=.-]+|-[wg]|-W[\w=-]+|-O\w?")

LITERAL = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
"""One with no closing quote ends with its line, as it does for the compiler."""

_DIRECTIVE = r"^[^\S\n]*#[^\S\n]*"
_CONDITIONAL = re.compile(_DIRECTIVE + r"(?:el)?if\b(.*)", re.M)
_IF_DEFINED = re.compile(_DIRECTIVE + r"(?:el)?ifn?def\b\s*(\w+)", re.M | re.A)
_DEFINED = re.compile(r"\bdefined\b\s*(?:\((?=\s*\w+\s*\)))?\s*([A-Za-z_]\w*)", re.A)
_DEFINITION = re.compile(_DIRECTIVE + r"define[^\S\n]+(\w+)(.*)", re.M)
_PRAGMA = re.compile(_DIRECTIVE + r"pragma\b.*", re.M)
_NAME = re.compile(r"\b[A-Za-z_]\w*", re.A)
_PREDEFINED = re.compile(
    r"\b(?:__(?:OPENCL|opencl_c_|clang|GNUC|llvm|spir)\w*|__[A-Z]\w*__|cl(?:es)?_khr_\w+)\b", re.A
)
"""Macros that libclang may define in one way and a member in another."""
_EVERYWHERE_ALIKE = {"defined", "__VA_ARGS__", "__VA_OPT__", "__LINE__", "__FILE__", "__COUNTER__"}

_FEATURE_TESTS = (
    *(f"__has_{what}" for what in ("builtin", "constexpr_builtin", "feature", "extension")),
    *(f"__has_{what}attribute" for what in ("", "c_", "cpp_", "declspec_")),
    *(f"__has_{what}" for what in ("warning", "include", "include_next", "embed")),
    *(f"__is_target_{what}" for what in ("arch", "vendor", "os", "environment")),
    "__is_identifier",
)
"""Each compiler answers these for itself, and members are not asked."""


def arguments(options: str) -> list[str]:
    """The options that bear on parsing, as libclang takes them."""
    if re.search(r"""'|\\(?!")""", options):
        raise NotUnderstood("drivers differ on single quotes and backslashes in build options")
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


def definitions(options: str) -> dict[str, str]:
    """The body of each macro that `-D` defines."""
    found: dict[str, str] = {}
    for word in arguments(options):
        head, _, body = word[2:].partition("=")
        if word.startswith("-D"):
            found[head.partition("(")[0]] = body
        elif word.startswith("-U"):
            found.pop(head, None)
    return found


class _Tested(NamedTuple):
    values: set[str]
    """Names that a conditional may expand."""
    others: set[str]
    """Names that a conditional asks only to be defined, and predefined ones wherever they are."""


def wanted_macros(unit: Unit) -> tuple[str, ...]:
    """At least the names that could make the code differ from one member to another."""
    values, others = _tested(unit)
    return tuple(sorted((values | others) - _EVERYWHERE_ALIKE - definitions(unit.options).keys()))


def _tested(unit: Unit) -> _Tested:
    code, given = _code(unit), definitions(unit.options)
    bodies: dict[str, str] = {}
    for name, body in [*_DEFINITION.findall(code), *given.items()]:
        bodies[name] = f"{bodies.get(name, '')} {body}"

    everywhere = " ".join([_PRAGMA.sub("", code), *given.values()])
    found = _Tested(set(), {*_PREDEFINED.findall(everywhere), *_IF_DEFINED.findall(code)})
    pending = _CONDITIONAL.findall(code)
    while pending:
        condition = pending.pop()
        if "##" in condition or "%:%:" in condition:
            raise NotUnderstood("a conditional tests a name that is pasted together")
        rest = _DEFINED.sub("0", condition)
        # In a macro's argument, even the operand of `defined` is expanded.
        if not re.search(r"\w\s*\(", rest):
            found.others.update(_DEFINED.findall(condition))
            condition = rest
        new = set(_NAME.findall(condition)) - found.values
        found.values.update(new)
        pending += (bodies[name] for name in new if name in bodies)
    return found


def has_feature_test(unit: Unit) -> bool:
    """Whether the likes of `__has_builtin` appear anywhere, reached or not."""
    return not set(_NAME.findall(f"{_code(unit)} {unit.options}")).isdisjoint(_FEATURE_TESTS)


def _code(unit: Unit) -> str:
    """All its files, with lines joined and with no comments or literals."""
    code = b"\n".join(map(text.code, [unit.source, *unit.headers.values()]))
    return re.sub(LITERAL, " ", code.decode("latin-1"))


def macro_header(unit: Unit, macros: dict[str, int | None]) -> bytes:
    """A header that gives libclang one member's macros, and makes each feature test an error."""
    lines = []
    for name, value in macros.items():
        is_predefined = name.startswith(("_", "cl_", "cles_"))
        # The standard fixes what the likes of FLT_MAX are, and a member reports only integers.
        if value is None or is_predefined:
            lines.append(f"#undef {name}")
        if value is not None:
            # A driver may make a macro of a built-in function or a keyword, which stays itself.
            is_word = name.islower() and not is_predefined and name not in _tested(unit).values
            lines += (f"#ifndef {name}", f"#define {name} {name if is_word else value}", "#endif")
    for name in _FEATURE_TESTS:
        if macros.get(name, 1) is not None:
            error = f'_Pragma("GCC error \\"each compiler has its own answer to {name}\\"")'
            lines += (f"#undef {name}", f"#define {name}(...) {error} @")
    return "\n".join([*lines, ""]).encode()
