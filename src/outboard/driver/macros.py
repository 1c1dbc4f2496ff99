"""What an expression may expand to, when it is not known which definitions are in force."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

# These are compiled on first use, which most programs never reach.
_DEFINITION = rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^()\n]*)\))?(.*)"
_NAME = rb'"[^"]*"|(\w+)(?=(\s*\()?)'

_STEPS = 2048
_LONGEST = 8192


class Macros:
    def __init__(self) -> None:
        self._plain: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._called: defaultdict[bytes, list[tuple[list[bytes], bytes]]] = defaultdict(list)

    def read(self, code: bytes) -> None:
        """Takes note of the definitions in a text that has no comments or continuations."""
        for found in re.finditer(_DEFINITION, code):
            name, parameters, body = found[1], found[2], found[3].strip()
            if parameters is not None:
                self._called[name].append((re.findall(rb"\w+|\.\.\.", parameters), body))
            elif body:
                self._plain[name].append(body)

    def expansions(self, text: bytes) -> list[bytes]:
        """Each result, under every definition and in every order. No quotes come of a `#`."""
        results, seen = [], {text}
        waiting = deque([(text, frozenset[bytes]())])
        while waiting and len(seen) < _STEPS:
            text, used = waiting.pop()
            if not (steps := list(self._steps(text, used))):
                results.append(text)
            for expanded, name in steps:
                if expanded not in seen and len(expanded) < _LONGEST:
                    seen.add(expanded)
                    # A macro whose own name is in its body is not expanded again.
                    waiting.append((expanded, used | {name}))
        return results

    def _steps(self, text: bytes, used: frozenset[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """The text after one replacement, with the macro's name if it has come back."""
        for word in re.finditer(_NAME, text):
            if (name := word[1]) is None or name in used:
                continue
            replacements = [(body, word.end()) for body in self._plain.get(name, ())]
            if word[2] and name in self._called and (call := _arguments(text, word.end(2))):
                replacements += [(_applied(*each, call[0]), call[1]) for each in self._called[name]]
            for body, end in replacements:
                again = name in self._plain and name in re.findall(rb"\w+", body)
                yield text[: word.start()] + body + text[end:], name * again


def _arguments(text: bytes, start: int) -> tuple[list[bytes], int] | None:
    """Those of the call that opens just before `start`, and where it ends."""
    arguments, depth = [], 1
    for mark in re.compile(rb'"[^"]*"|[(),]').finditer(text, start):
        depth += {b"(": 1, b")": -1}.get(mark[0], 0)
        if depth == 0 or (depth == 1 and mark[0] == b","):
            arguments.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth == 0:
            return arguments, start
    return None


def _applied(parameters: list[bytes], body: bytes, arguments: list[bytes]) -> bytes:
    values = dict(zip(parameters, arguments, strict=False))
    values[b"__VA_ARGS__"] = b",".join(arguments[len(parameters) - 1 :])
    filled = re.sub(rb'"[^"]*"|\w+', lambda word: values.get(word[0], word[0]), body)
    return re.sub(rb"\s*##\s*|#\s*", b"", filled)
