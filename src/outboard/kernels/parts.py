"""A program rewritten so that, in a part, the work-item functions describe the whole launch.

The whole range arrives as two more arguments, which each function that needs them passes on.
Macros can turn an edit into something else, so the result is parsed for each member. It is used
only if it is the same code as before, but for those arguments.
"""

import re
from collections.abc import Iterator
from typing import Any

from outboard.cl import text
from outboard.kernels import options
from outboard.kernels.additions import ARGUMENTS, DEFINITIONS, PARAMETERS, PRELUDE, REPLACED
from outboard.kernels.source import MAIN, Source
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.messages import Unit

_OWN_DECLARATIONS = 2 + len(REPLACED)

_NAME = re.compile(r"\w+")
_EMPTY_LIST = re.compile(rb"\(\s*(void\s*)?\Z")
_ADDED = re.compile(rf"(, )?({PARAMETERS}|{ARGUMENTS})|\boutboard_(?=get_)|(?<=\()void(?=\))")

_Edit = tuple[str, int, str]
"""A file, the offset of a closing parenthesis in it, and what to add to that list."""


class Rewriting:
    def __init__(self, sources: list[Source]) -> None:
        """`sources` holds the same code, as each member sees it."""
        self._sources = sources
        self._mentions: dict[str, set[str]] = {}
        for cursor in sources[0].functions:
            body = sources[0].printed(cursor).partition("{")[2]
            self._mentions.setdefault(cursor.spelling, set()).update(_NAME.findall(body))
        self.extended: set[str] = set()
        """The names of the functions that take the whole range."""
        wanted = set(REPLACED)
        while wanted := {
            name
            for name, mentioned in self._mentions.items()
            if name not in self.extended and not mentioned.isdisjoint(wanted)
        }:
            self.extended |= wanted

    def unit(self) -> Unit:
        """Raises NotUnderstood if macros stand in the way."""
        first = self._sources[0]
        files = dict(first.files)
        edits = {edit for source in self._sources for edit in self._edits(source)}
        for file, offset, addition in sorted(edits, reverse=True):
            before, after = files[file][:offset], files[file][offset:]
            if empty := _EMPTY_LIST.search(before, max(before.rfind(b"("), 0)):
                files[file] = before[: empty.start() + 1] + addition.encode() + after
            else:
                files[file] = before + b", " + addition.encode() + after
        unit = Unit(
            PRELUDE.encode() + files[MAIN].removeprefix(text.BYTE_ORDER_MARK),
            first.unit.options,
            {name: files[name] for name in first.unit.headers},
        )
        if not all(self._is_faithful(source, unit) for source in self._sources):
            earliest = next(c for c in first.functions if c.spelling in self.extended)
            line = first.line_of(earliest.location)
            raise NotUnderstood(
                f"{line}: macros keep the whole range from being passed to this code"
            )
        return unit

    def _edits(self, source: Source) -> Iterator[_Edit]:
        for cursor in source.functions:
            if cursor.spelling not in self.extended:
                continue
            in_macro = not source.seems_plain(cursor.extent.end)
            last = list(cursor.get_arguments())[-1:]
            anchor = (last or [cursor])[0].location
            yield *source.closing(anchor, spelled=in_macro, depth=len(last)), PARAMETERS
            for call in self._calls(cursor):
                end = call.extent.end
                if source.seems_plain(end):
                    yield source.file_of(end), end.offset - 1, ARGUMENTS
                else:
                    yield *source.closing(call.location, spelled=True, depth=0), ARGUMENTS

    def _calls(self, function: Any) -> Iterator[Any]:
        """Its calls of functions that take the whole range."""
        if not self._mentions[function.spelling].isdisjoint(self.extended):
            for cursor in function.walk_preorder():
                if cursor.kind.name == "CALL_EXPR" and cursor.spelling in self.extended:
                    yield cursor

    def _is_faithful(self, source: Source, unit: Unit) -> bool:
        if not options.definitions(unit.options).keys().isdisjoint(_NAME.findall(DEFINITIONS)):
            return False
        try:
            result = Source(unit, source.macros, source.address_bits)
        except NotUnderstood:
            return False
        before, after = source.code, result.code[_OWN_DECLARATIONS:]
        if [_ADDED.sub("", each) for each in before] != [_ADDED.sub("", each) for each in after]:
            return False
        # The arguments must have gone to each call that needs them, and nowhere else.
        names = "|".join(map(re.escape, self.extended | REPLACED))
        lists = re.compile(rf"\b(?:{names})\(")
        return all(
            len(lists.findall(source.printed(old))) == result.printed(new).count("outboard_size)")
            for old, new in zip(
                source.declarations, result.declarations[_OWN_DECLARATIONS:], strict=True
            )
        )
