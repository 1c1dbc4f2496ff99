"""One unit, parsed by libclang as one member would see it."""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from typing import Any

from clang.cindex import (
    CursorKind,
    Diagnostic,
    PrintingPolicy,
    TranslationUnit,
    TranslationUnitLoadError,
)

from outboard.coherence import region
from outboard.kernels import libclang, options
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.messages import Unit

_ROOT = "/outboard-unit/"
MAIN = "<source>"
_MACROS = "<macros>"
_LEXEME = re.compile((options.COMMENT_OR_LITERAL + r"|[()]").encode(), re.S)


class Source:
    def __init__(self, unit: Unit, macros: dict[str, int | None]) -> None:
        self.unit, self.macros = unit, macros
        self.files = {**unit.headers, MAIN: unit.source, _MACROS: options.imitate(macros)}
        self._parsed = self._parse()
        self.declarations: list[Any] = []
        expansions = defaultdict(list)
        for cursor in self._parsed.cursor.get_children():
            kind = cursor.kind
            if kind == CursorKind.MACRO_INSTANTIATION:
                start, end = cursor.extent.start, cursor.extent.end
                expansions[self.file_of(start)].append((start.offset, end.offset + 1))
            elif kind.is_declaration() and self.file_of(cursor.location):
                self.declarations.append(cursor)
        self._expansions = {file: region.from_intervals(e) for file, e in expansions.items()}

    def _parse(self) -> Any:
        arguments = ["-x", "cl", "-target", "spir64", "-w", "-isystem", libclang.RESOURCES]
        arguments += ["-I", _ROOT, "-include", _ROOT + _MACROS]
        arguments += options.arguments(self.unit.options)
        files = [(_ROOT + name, text) for name, text in self.files.items()]
        try:
            parsed = TranslationUnit.from_source(
                _ROOT + MAIN, arguments, files, TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
            )
        except TranslationUnitLoadError:
            raise NotUnderstood("libclang could not parse the source") from None
        # Only text leaves here: a diagnostic that outlives its translation unit is a crash.
        errors = [
            f"{self.line_of(diagnostic.location)}: {diagnostic.spelling}"
            for diagnostic in parsed.diagnostics
            if diagnostic.severity >= Diagnostic.Error
        ]
        errors += (
            f"{included.include.name} is not among the program's headers"
            for included in parsed.get_includes()
            if not included.include.name.startswith((_ROOT, libclang.RESOURCES))
        )
        if errors:
            raise NotUnderstood(errors[0])
        return parsed

    def file_of(self, location: Any) -> str:
        """Its key in `files`; empty for a place outside the unit."""
        return self._key(location.file.name if location.file else "")

    def _key(self, path: str) -> str:
        return posixpath.normpath(path.removeprefix(_ROOT)) if path.startswith(_ROOT) else ""

    def line_of(self, location: Any) -> str:
        file = self.file_of(location)
        return f"line {location.line}" + (
            "" if file in (MAIN, "") else f" of {posixpath.basename(file)}"
        )

    def is_plain(self, location: Any) -> bool:
        """Whether the text there is what the parser saw, with no macro at work."""
        expansions = self._expansions.get(self.file_of(location), ())
        return bisect_right(expansions, location.offset) % 2 == 0

    def between(self, start: Any, end: Any) -> bytes:
        return self.files.get(self.file_of(end), b"")[start.offset : end.offset]

    def closing(self, location: Any, *, spelled: bool, depth: int) -> tuple[str, int]:
        """Where the parenthesis closes that is `depth` deep at a token, or is the next to open."""
        file, offset = self.file_of(location), location.offset
        if spelled:
            path, offset = libclang.spelled_at(location)
            file = self._key(path)
        for lexeme in _LEXEME.finditer(self.files.get(file, b""), offset):
            depth += {b"(": 1, b")": -1}.get(lexeme[0], 0)
            if lexeme[0] == b")" and depth <= 0:
                return file, lexeme.start()
        raise NotUnderstood(f"{self.line_of(location)}: a macro hides a list of arguments")

    def code(self) -> list[str]:
        """The program after preprocessing, in a form that can be compared."""
        return [printed(cursor) for cursor in self.declarations]


def printed(declaration: Any) -> str:
    return str(declaration.pretty_printed(PrintingPolicy.create(declaration)))
