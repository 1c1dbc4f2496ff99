"""OpenCL C source as the preprocessor sees it, before any macro is expanded."""

import re
from collections.abc import Iterator

from outboard.cl import spirv

BYTE_ORDER_MARK = b"\xef\xbb\xbf"

# These are compiled on first use, which most programs never reach.
_TRIGRAPHS = dict(zip(b"=/'()!<>-", b"#\\^[]|{}~", strict=True))
_SPLICE = rb"(?:\\|\?\?/)[ \t]*(?:\r\n?|\n)"
_LITERAL = rb"""(?:"(?:%s|\\.|[^"\\\r\n])*+"?|'(?:%s|\\.|[^'\\\r\n])*+'?)""" % (_SPLICE, _SPLICE)
_COMMENT = rb"/(?:%s)*(?:/(?:%s|[^\r\n])*+|\*(?s:.*?)(?:\*(?:%s)*/|\Z))" % ((_SPLICE,) * 3)
_LINE = rb"""(?:[^\r\n\\/"'?]++|%s|%s|%s|[^\r\n])++""" % (_SPLICE, _COMMENT, _LITERAL)
_HEADER_NAME = rb"(?<=include)[ \t(]*<[^>\r\n]*>"


def spliced(text: bytes) -> bytes:
    """With trigraphs replaced, and continued lines joined."""
    if b"??" in text:
        text = re.sub(rb"\?\?([=/'()!<>-])", lambda match: bytes([_TRIGRAPHS[match[1][0]]]), text)
    return re.sub(rb"\\[ \t]*(?:\r\n?|\n)", b"", text)


def code(text: bytes) -> bytes:
    """Spliced, with a space for each comment, `#` for its digraph, and one kind of line ending."""
    text = spliced(text.removeprefix(BYTE_ORDER_MARK))
    plain = {b"/": b" ", b"%": b"#", b"\r": b"\n"}
    lexeme = rb"%s|%s|(%s|%%:|\r\n?)" % (_HEADER_NAME, _LITERAL, _COMMENT)
    return re.sub(lexeme, lambda match: plain[match[1][:1]] if match[1] else match[0], text)


def is_modern(source: bytes, options: str) -> bool:
    """Whether it is SPIR-V, or is compiled as OpenCL C 2.0 or later."""
    return spirv.is_module(source) or bool(re.search(r"(?i)-cl-std=(?!CL1)", options))


def lines(text: bytes) -> Iterator[re.Match[bytes]]:
    """The logical lines. A continuation or a comment makes one of several physical lines."""
    return re.finditer(_LINE, text)
