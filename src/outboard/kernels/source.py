"""One unit, parsed by libclang as one member would see it.

The text that the user wrote never says what code means, since any token of it may be a macro.
Meaning comes from libclang's tree, and from that tree printed back as text.
"""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import Any

from clang.cindex import (
    CursorKind,
    Diagnostic,
    PrintingPolicy,
    PrintingPolicyProperty,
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
_TARGETS = {32: "spir", 64: "spir64"}
_LEXEME = re.compile(rf"//[^\n]*|/\*.*?\*/|{options.LITERAL}|[()]".encode(), re.S)
_LITERAL = re.compile(options.LITERAL)
_TAGS = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL, CursorKind.ENUM_DECL)


class Source:
    def __init__(self, unit: Unit, macros: dict[str, int | None], address_bits: int) -> None:
        self.unit, self.macros, self.address_bits = unit, macros, address_bits
        self.files = {
            **unit.headers,
            MAIN: unit.source,
            _MACROS: options.macro_header(unit, macros),
        }
        self._parsed = self._parse()
        self._top = list(self._parsed.cursor.get_children())
        self._policy = PrintingPolicy.create(self._parsed.cursor)
        self._policy.set_property(PrintingPolicyProperty.AnonymousTagLocations, False)
        self.declarations = [
            cursor
            for cursor in self._top
            if libclang.is_declaration(cursor) and self.file_of(cursor.location)
        ]
        self.functions = [c for c in self.declarations if c.kind == CursorKind.FUNCTION_DECL]
        """Definitions and prototypes."""

    def _parse(self) -> Any:
        arguments = ["-x", "cl", "-target", _TARGETS[self.address_bits], "-w"]
        arguments += ["-isystem", libclang.RESOURCES, "-I", _ROOT, "-include", _ROOT + _MACROS]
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

    # The program after preprocessing

    def printed(self, declaration: Any) -> str:
        """With every macro expanded, and with nothing between the quotes of a literal."""
        return _LITERAL.sub('""', declaration.pretty_printed(self._policy))

    @cached_property
    def code(self) -> list[str]:
        """Each declaration, in a form that is equal only where two parses mean the same."""
        return [self._describe(declaration) for declaration in self.declarations]

    def _describe(self, declaration: Any) -> str:
        text: str = declaration.pretty_printed(self._policy)
        # The printer leaves out `#pragma pack`, and the bodies of some types inside functions.
        if declaration.kind in _TAGS or "(unnamed)" in text or re.search(r"struct \w* ?\{", text):
            for tag in declaration.walk_preorder():
                if tag.kind in _TAGS:
                    text += f"{tag.pretty_printed(self._policy)} /* {tag.type.get_size()} */"
        return text

    # The text as it was written. It only suggests where to edit, and each edit is then checked.

    @cached_property
    def _expansions(self) -> dict[str, tuple[int, ...]]:
        found = defaultdict(list)
        for cursor in self._top:
            if cursor.kind == CursorKind.MACRO_INSTANTIATION:
                start, end = cursor.extent.start, cursor.extent.end
                found[self.file_of(start)].append((start.offset, end.offset + 1))
        return {file: region.from_intervals(intervals) for file, intervals in found.items()}

    def seems_plain(self, location: Any) -> bool:
        """Whether no macro is known to be at work there."""
        expansions = self._expansions.get(self.file_of(location), ())
        return bisect_right(expansions, location.offset) % 2 == 0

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
