"""Gathers the client's files that a source includes, so that any member can build it.

Each `#include` that names a file here is rewritten to name a copy that travels with the source.
That keeps `../`, absolute paths, and equal names in different folders, meaning what they meant.
Conditions are not evaluated: a directive that names no file is left for the compiler to judge.
"""

import os
import re

from outboard.cl import text as source_text
from outboard.config.limits import SOURCE_BYTES
from outboard.driver import host
from outboard.driver.macros import Macros
from outboard.protocol.messages import Unit

# These are compiled on first use, which most programs never reach.
_WORD = r"""(?:\\.|"[^"]*"|'[^']*'|\S)+"""
_FOLDER_OPTION = rf"(?:^|\s+)-I\s*(?P<folder>{_WORD})|{_WORD}"
_MACRO_OPTION = rf"(?<!\S)-D\s*(\w+(?:\([^()]*\))?)=({_WORD})"
_DIRECTIVE = rb"^(?:\xef\xbb\xbf)?(?>[ \t]|/\*[^\n]*?\*/)*#[ \t]*include\b[ \t]*"
_LITERAL = rb"""(?m)(%s|__has_include[ \t]*\([ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)""" % _DIRECTIVE
_COMPUTED = rb"(?m)(%s)([A-Za-z_][^\r\n]*?)(?=//|/\*|\r|$)" % _DIRECTIVE
_CONDITION = rb"(?m)^[ \t]*#[ \t]*(?:el)?if\b(.*)"
_COMPUTED_TEST = rb"(__has_include\s*\(\s*)(\w(?:[^()\n]|\((?:[^()\n]|\([^()\n]*\))*\))*)"
_FILE_NAME = rb'(?<=")[^"]+(?=")|[\w./+-]+'


class TooLarge(Exception):
    """The source and its headers are past SOURCE_BYTES."""


def gather(source: bytes, options: str, given: dict[str, bytes]) -> Unit:
    """`given` are clCompileProgram's headers, which come ahead of any file."""
    folders: list[str] = []

    def take_folder(match: re.Match[str]) -> str:
        if match["folder"] is None:
            return match[0]
        folders.append(_unquoted(match["folder"]))
        return ""

    if "-I" in options:
        options = re.sub(_FOLDER_OPTION, take_folder, options).strip()
    if len(source) + len(options) > SOURCE_BYTES:
        raise TooLarge
    if b"include" not in source_text.spliced(source):
        return Unit(source, options)
    files = _Files(source, options, given, [*folders, os.curdir])
    return Unit(files.texts.pop(""), options, files.texts)


def _unquoted(word: str) -> str:
    return re.sub(r"""\\([ "'])|"([^"]*)"|'([^']*)'""", lambda m: m[m.lastindex or 0], word)


def _plainly(text: bytes) -> bytes:
    """Spells out each include that a continuation, a comment, a trigraph or a digraph hides."""

    def wanted(line: bytes) -> list[bytes]:
        literal = [quoted or bracketed for _, quoted, bracketed in re.findall(_LITERAL, line)]
        return literal + [name.strip() for _, name in re.findall(_COMPUTED, line)]

    pieces, at = [], 0
    for line in source_text.lines(text):
        if b"include" in line[0] or b"\n" in line[0]:
            plain = source_text.code(line[0])
            if wanted(plain) and wanted(plain) != wanted(line[0]):
                pieces += [text[at : line.start()], plain, b"\n" * line[0].count(b"\n")]
                at = line.end()
    return b"".join([*pieces, text[at:]])


class _Files:
    def __init__(
        self, source: bytes, options: str, given: dict[str, bytes], folders: list[str]
    ) -> None:
        self.texts = {"": source}
        """By the name that each travels under; the source's is empty."""
        self._given = {os.path.normpath(name): text for name, text in given.items()}
        self._folders = folders
        self._size = len(source) + len(options)
        self._names: dict[str, str] = {}
        self._unread = [("", "")]
        self._tests_computed = False
        self._defining: set[str] = set()
        """The texts whose macros have been read, which only a computed name calls for."""
        self._macros = Macros()
        for macro, value in re.findall(_MACRO_OPTION, options):
            self._macros.read(os.fsencode(f"#define {macro} {_unquoted(value)}"))

        # A computed include may use a macro from any file, so those come after the literal ones.
        read: list[tuple[str, str]] = []
        while self._unread or read:
            if self._unread:
                read.append(self._unread.pop())
                self._follow_literals(*read[-1])
            else:
                self._follow_computed(*read.pop())

    def _follow_literals(self, name: str, path: str) -> None:
        def rewrite(match: re.Match[bytes]) -> bytes:
            found = self._find(os.fsdecode(match[2] or match[3]), path if match[2] else "")
            return b'%s"%s"' % (match[1], self._take(found).encode()) if found else match[0]

        if b"include" in (spliced := source_text.spliced(self.texts[name])):
            self._tests_computed |= bool(re.search(_COMPUTED_TEST, spliced))
            self.texts[name] = re.sub(_LITERAL, rewrite, _plainly(self.texts[name]))

    def _follow_computed(self, name: str, path: str) -> None:
        def rewrite(match: re.Match[bytes]) -> bytes:
            copy = self._offer(match[2], path)
            return match[1] + copy if copy else match[0]

        self.texts[name] = re.sub(_COMPUTED, rewrite, self.texts[name])
        if self._tests_computed:
            self.texts[name] = re.sub(_COMPUTED_TEST, rewrite, self.texts[name])
            for condition in re.findall(_CONDITION, source_text.code(self.texts[name])):
                self._offer(condition, path)

    def _offer(self, expression: bytes, includer: str) -> bytes | None:
        """Takes the files that macros may name. Gives the quoted name to use instead, if any."""
        for name in sorted(self.texts.keys() - self._defining):
            self._defining.add(name)
            self._macros.read(source_text.code(self.texts[name]))
        texts = self._macros.expansions(expression)
        words = {os.fsdecode(word) for text in texts for word in re.findall(_FILE_NAME, text)}
        for word in sorted(words):
            if not (found := self._find(word, includer)):
                continue
            copy = b'"%s"' % self._take(found).encode()
            if os.path.isabs(word) or os.pardir in word.split("/"):
                if sum("/" in other for other in words) == 1:
                    return copy
            else:  # The compiler makes the choice, and finds a file that leads to the copy.
                self.texts.setdefault(os.path.normpath(word), b"#include %s\n" % copy)
        return None

    def _find(self, wanted: str, includer: str) -> str | None:
        """A given header's name, or a file's absolute path."""
        beside = os.path.join(os.path.dirname(includer), wanted)
        for name in map(os.path.normpath, (beside, wanted)):
            if name in self._given:
                return name
        for path in (beside if includer else "", *(os.path.join(f, wanted) for f in self._folders)):
            if host.load(path, 0) is not None:
                folder, name = os.path.split(path)
                return os.path.join(host.resolve(folder or os.curdir), name)
        return None

    def _take(self, path: str) -> str:
        """The name that a header travels under. It ends in its own, for the sake of build logs."""
        if path not in self._names:
            if (text := self._given.get(path)) is None:
                text = host.load(path, SOURCE_BYTES + 1 - self._size) or b""
            self._size += len(text)
            if self._size > SOURCE_BYTES:
                raise TooLarge
            own = re.sub(r"(?a)[^\w.+-]", "_", os.path.basename(path))
            name = self._names[path] = f"{len(self._names)}~/{own}"
            self.texts[name] = text
            self._unread.append((name, path))
        return self._names[path]
