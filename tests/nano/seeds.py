"""Sound conversations for fuzz.c to start from: `python -m tests.nano.seeds FOLDER`."""

import sys
from pathlib import Path

from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.transport.cpx import CpxFraming
from outboard.transport.serial import SerialFraming

LARGE_BUFFER = 0x80


def write_seeds(folder):
    parameters = bytes([nano.Takes.BUFFER, 0, nano.Takes.LOCAL, 0, nano.Takes.VALUE, 0])
    start = [[nano.Answer(0, parameters), m.Done(2, [])], [m.Data(b"abc"), m.Done(5, [])]]
    built = [m.Data(bytes(40)), nano.Answer(-11, b""), m.Done(8, [])]
    named = [nano.Answer(0, b"a long name\0"), m.Done(9, [])]
    loaded = [[nano.Answer(0, b"\x09\0\0\0"), m.Done(10, [])], [m.Data(b"end"), m.Done(11, [])]]
    endings = [built, named, *loaded], [[m.Failed(0, -54, "")]]
    folder.mkdir(exist_ok=True)
    for index, ending in enumerate(endings):
        reports = [b"".join(map(m.encode, report)) for report in start + ending]
        packets = [
            nano.HEADER.pack(nano.Kind.HELLO, 1, 0) + bytes([nano.VERSION]) * nano.CHALLENGE_BYTES,
            nano.HEADER.pack(nano.Kind.PROOF, 1, 0) + bytes([nano.Verdict.ADMITTED]),
        ]
        packets += [nano.HEADER.pack(nano.Kind.DATA, 1, n) + body for n, body in enumerate(reports)]
        modes = [
            b"".join(map(CpxFraming().pack, packets)),
            b"".join(map(SerialFraming().pack, packets)),
            b"".join(bytes([len(report)]) + report for report in reports),
        ]
        for mode, data in enumerate(modes):
            (folder / f"{index}-{mode}").write_bytes(bytes([LARGE_BUFFER | mode]) + data)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
