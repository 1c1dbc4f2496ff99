"""The calls of libclang that its Python bindings leave out."""

from ctypes import POINTER, byref, c_int, c_longlong, c_uint, c_ulonglong, c_void_p
from pathlib import Path
from typing import Any

import clang
from clang import cindex

RESOURCES = str(Path(clang.__path__[0], "native", "resource", "include"))
"""Where OpenCL C's own header is."""

_UNARY = ("", "x++", "x--", "++", "--", "&", "*", "+", "-", "~", "!")
_INTEGER = 1
_DECLARATIONS = frozenset(kind.value for kind in cindex.CursorKind if kind.is_declaration())


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    function = cindex.conf.lib[f"clang_{name}"]
    function.restype, function.argtypes = result, parameters
    return function


_evaluate = _declare("Cursor_Evaluate", c_void_p, cindex.Cursor)
_result_kind = _declare("EvalResult_getKind", c_int, c_void_p)
_is_unsigned = _declare("EvalResult_isUnsignedInt", c_uint, c_void_p)
_as_unsigned = _declare("EvalResult_getAsUnsigned", c_ulonglong, c_void_p)
_as_signed = _declare("EvalResult_getAsLongLong", c_longlong, c_void_p)
_dispose = _declare("EvalResult_dispose", None, c_void_p)
_unary = _declare("getCursorUnaryOperatorKind", c_int, cindex.Cursor)
_initializer = _declare("Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)
_spelling = _declare(
    "getSpellingLocation", None, cindex.SourceLocation, POINTER(cindex.c_object_p),
    c_void_p, c_void_p, POINTER(c_uint),
)  # fmt: skip


def integer_value(cursor: Any) -> int | None:
    result = _evaluate(cursor)
    if not result:
        return None
    try:
        if _result_kind(result) != _INTEGER:
            return None
        return int(_as_unsigned(result) if _is_unsigned(result) else _as_signed(result))
    finally:
        _dispose(result)


def is_declaration(cursor: Any) -> bool:
    return cursor._kind_id in _DECLARATIONS


def first_token(cursor: Any) -> str:
    """As the parser saw it, after every macro."""
    start = cursor.extent.start
    extent = cindex.SourceRange.from_locations(start, start)
    return str(next((t.spelling for t in cursor.translation_unit.get_tokens(extent=extent)), ""))


def unary_operator(cursor: Any) -> str:
    """Empty for those of GNU C."""
    kind: int = _unary(cursor)
    return _UNARY[kind] if kind < len(_UNARY) else ""


def initializer(variable: Any) -> Any:
    return cindex.Cursor.from_result(_initializer(variable), variable)


def spelled_at(location: Any) -> tuple[str, int]:
    """The file and offset of a token's own text, be that in a macro. No file, if it was pasted."""
    file, offset = cindex.c_object_p(), c_uint()
    _spelling(location, byref(file), None, None, byref(offset))
    return (cindex.File(file).name if file else "", offset.value)
