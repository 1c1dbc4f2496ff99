"""The pictures in the manual."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

_COLOURS = ("#0072b2", "#e69f00", "#999999", "#009e73", "#cc79a7")
_MARKERS = "os^xD"


def dots(
    path: Path,
    title: str,
    unit: str,
    panels: Mapping[str, Mapping[str, Mapping[str, float]]],
    even: float | None = None,
) -> None:
    """Panels side by side. Each maps a series to its value for each row, on a log scale.

    With `even`, a line marks that value, and the panels share their scale.
    """
    rows = [*dict.fromkeys(row for panel in panels.values() for s in panel.values() for row in s)]
    figure = Figure(figsize=(7.2, 1.6 + 0.24 * len(rows)), layout="constrained")
    (axes,) = figure.subplots(1, len(panels), sharex=bool(even), sharey=True, squeeze=False)
    for each, (name, panel) in zip(axes, panels.items(), strict=True):
        for index, (label, values) in enumerate(panel.items()):
            places = [rows.index(row) for row in values]
            style = {"color": _COLOURS[index], "fillstyle": "none", "label": label}
            each.semilogx([*values.values()], places, _MARKERS[index], **style)
        if even:
            each.axvline(even, color="#444444", linewidth=0.8)
        each.set(title=name, xlabel=unit, ylim=(len(rows) - 0.5, -0.5))
        each.set_yticks(range(len(rows)), rows)
        each.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if even else (1, 3)))
        each.xaxis.set_major_formatter("{x:g}")
        each.xaxis.set_minor_formatter("")
        each.grid(color="#eeeeee")
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(title)
    save(figure, path)


def curves(
    path: Path,
    title: str,
    unit: str,
    steps: Sequence[str],
    panels: Mapping[str, Mapping[str, Sequence[float]]],
) -> None:
    """Panels side by side. Each maps a series to its value at each step, on a log scale."""
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    (axes,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for each, (name, panel) in zip(axes, panels.items(), strict=True):
        for label, values in panel.items():
            each.semilogy(steps, values, marker=".", label=label)
        each.set(title=name)
        each.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        each.yaxis.set_major_formatter("{x:g}")
        each.yaxis.set_minor_formatter("")
        each.grid(color="#eeeeee")
    axes[0].set(ylabel=unit)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.suptitle(title)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "outboard"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
