"""The report: one page that needs no other file. Names reach it escaped, or as JSON."""

import re
import shlex
import signal
from collections.abc import Iterator
from typing import Any

import jinja2
from markupsafe import Markup, escape

from outboard.config import words
from outboard.report import account as a
from outboard.report.advice import advise
from outboard.report.lanes import Lane
from outboard.report.verdict import Verdict

_ROWS = 40
"""Kernels that get a row. The rest are summed up in a line."""

_LANES = 16
"""Members that get a place in the timeline."""

_COMMAND_LETTERS, _LABEL_LETTERS = 600, 160

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    name: getattr(words, name)
    for name in ("duration", "size", "rate", "energy", "share", "counted")
}
_templates.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
_templates.filters["code"] = lambda text: Markup(  # Escaped first.
    re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(account: a.Account, verdict: Verdict) -> str:
    launched = {key: kernel for key, kernel in account.kernels.items() if kernel.launches}
    kernels = sorted(launched.items(), key=lambda each: -each[1].seconds)
    command = shlex.join(account.command)
    return _templates.get_template("page.html").render(
        account=account,
        verdict=verdict,
        command=command[:_COMMAND_LETTERS] + "…" * (len(command) > _COMMAND_LETTERS),
        outcome=_outcome(account.status),
        work=account.work(),
        waited=account.waited,
        Cause=a.Cause,
        advice=advise(account, verdict),
        kernels=kernels[:_ROWS],
        more=[kernel for _, kernel in kernels[_ROWS:]],
        chart=_chart(account, [kernel.label for _, kernel in kernels[:_ROWS]]),
    )


def _outcome(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    return f"ended by signal {-status} ({signal.strsignal(-status)})"


def _chart(account: a.Account, kernels: list[str]) -> dict[str, Any]:
    """Times are whole microseconds from the start, and each label is stored once."""
    labels: dict[str, int] = {}

    def time(moment: float) -> int:
        return round((moment - account.began) * 1e6)

    def stored(text: str) -> int:
        return labels.setdefault(text[:_LABEL_LETTERS], len(labels))

    def pack(lane: Lane) -> list[list[int]]:
        return [
            [
                time(span.start),
                round((span.end - span.start) * 1e6),
                stored(span.label),
                span.things,
                round(span.busy * 1e6),
                *([stored(span.note), span.number] if span.note else []),
            ]
            for span in sorted(lane.spans)
        ]

    lanes = [
        {"title": title, "name": name, "kind": kind, "spans": pack(lane)}
        for title, name, kind, lane in _lanes(account)
        if lane.spans
    ]
    return {
        "length": max(time(account.ended), 1),
        "lanes": lanes,
        "labels": list(labels),
        "kernels": [name[:_LABEL_LETTERS] for name in kernels],
        "causes": [cause.value for cause in a.Cause],
        "faults": [[time(f.at), f.mended and time(f.mended), f.headline] for f in account.faults],
        "links": [
            {
                "name": name,
                "samples": [
                    [time(at), round(up), round(down), round(trip * 1e6)]
                    for at, up, down, trip in sorted(member.speeds.samples)
                ],
            }
            for name, member in list(account.servers.items())[:_LANES]
            if any(up or down for _, up, down, _ in member.speeds.samples)
        ],
    }


def _lanes(account: a.Account) -> Iterator[tuple[str, str, str, Lane]]:
    yield "the program", "waits", "wait", account.waits
    yield "the program", "analysis", "prepare", account.analysis
    for name, member in list(account.members.items())[:_LANES]:
        yield name, "kernels", "kernel", member.runs
        yield name, "builds", "prepare", member.preparing
        yield name, "uploads", "up", member.up.lane
        yield name, "downloads", "down", member.down.lane
