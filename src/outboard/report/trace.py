"""A Chrome trace, written as the run goes. Only launches and parts are complete events."""

from itertools import count

import msgspec

from outboard.engine.journal import Ran
from outboard.protocol.messages import Link

_encode = msgspec.json.Encoder().encode


class Trace:
    def __init__(self, path: str, origin: float) -> None:
        self._file = open(path, "wb")  # noqa: SIM115
        self._origin = origin
        self._rows: dict[tuple[int, str], int] = {}
        self._numbers = count(1)
        self._separator = b""
        self._error: OSError | None = None
        self._file.write(b'{"otherData":{"version":1},"traceEvents":[')

    def name(self, process: int, name: str) -> None:
        self._put({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})

    def forget(self, process: int) -> None:
        self._rows = {key: row for key, row in self._rows.items() if key[0] != process}

    def run(self, process: int, member: str, start: float, label: str, run: Ran) -> None:
        details: dict[str, object] = {"member": member, "share": run.share}
        if run.replayed:
            details["replayed"] = True
        if decision := run.decision:
            details["reason"] = decision.reason
            if decision.predicted:
                details["predicted_us"] = round(decision.predicted * 1e6, 1)
        self._put(
            {
                "ph": "X",
                "name": label,
                "cat": "kernel",
                "pid": process,
                "tid": self._row(process, member),
                "ts": self._time(start),
                "dur": run.nanoseconds / 1000,
                "args": details,
            }
        )

    def stretch(self, process: int, row: str, start: float, end: float, label: str) -> None:
        """As an asynchronous pair, which may overlap others of its row."""
        event = {"name": row, "cat": "outboard", "pid": process, "id": next(self._numbers)}
        self._put(event | {"ph": "b", "ts": self._time(start), "args": {"what": label}})
        self._put(event | {"ph": "e", "ts": self._time(end)})

    def moment(self, process: int, at: float, name: str, reason: str) -> None:
        event = {"ph": "i", "s": "g", "name": name, "cat": "fault", "pid": process}
        self._put(event | {"ts": self._time(at), "args": {"reason": reason}})

    def speeds(self, process: int, at: float, member: str, link: Link) -> None:
        values = {"up": link.up * 8e-6, "down": link.down * 8e-6}
        event = {"ph": "C", "name": f"{member} Mbit/s", "pid": process}
        self._put(event | {"ts": self._time(at), "args": values})

    def close(self) -> None:
        """Raises the first error that writing met."""
        with self._file:
            self._file.write(b"\n]}\n")
        if self._error:
            raise self._error

    def _row(self, process: int, name: str) -> int:
        if (row := self._rows.get((process, name))) is None:
            row = self._rows[process, name] = next(self._numbers)
            event = {"ph": "M", "name": "thread_name", "pid": process, "tid": row}
            self._put(event | {"args": {"name": name}})
        return row

    def _time(self, moment: float) -> float:
        return round((moment - self._origin) * 1e6, 3)

    def _put(self, event: dict[str, object]) -> None:
        try:
            self._file.write(self._separator + b"\n" + _encode(event))
        except OSError as error:
            self._error = self._error or error
        self._separator = b","
