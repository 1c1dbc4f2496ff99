"""The study's two pictures."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.charts import save

Curves = dict[str, list[float]]

_STYLES = {
    "java": {"label": "plain Java", "color": "#999999", "linestyle": ":"},
    "local": {"label": "local OpenCL", "color": "#0072b2"},
    "remote": {"label": "remote", "color": "#e69f00"},
    "auto": {
        "label": "auto",
        "color": "#000000",
        "linestyle": "",
        "marker": "o",
        "fillstyle": "none",
    },
    "energy": {"label": "energy", "color": "#009e73", "linestyle": "", "marker": "x"},
}


def time(
    path: Path, limits: list[int], seconds: Curves, moving: list[float], crossing: float | None
) -> None:
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    _draw(above, limits, {way: seconds[way] for way in seconds if way != "energy"})
    above.set(ylabel="seconds a frame", title="Mandelbrot, 320 × 240, with the server behind lte")  # noqa: RUF001
    if crossing:
        above.axvline(crossing, color="#999999", linewidth=0.8)
        note = f" offloading wins from {crossing:.0f}"
        above.text(crossing, 0.03, note, transform=above.get_xaxis_transform())
    below.plot(limits, [100 * each for each in moving], color=_STYLES["remote"]["color"])
    below.set(xlabel="iteration limit", ylabel="link's share\nof remote, %", ylim=(0, 100))
    save(figure, path)


def energy(path: Path, limits: list[int], joules: Curves) -> None:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    _draw(axes, limits, joules)
    title = "Modelled client energy: 5 W computing, and an LTE radio"
    axes.set(xlabel="iteration limit", ylabel="modelled joules a frame", title=title)
    save(figure, path)


def _draw(axes: Axes, limits: list[int], curves: Curves) -> None:
    for way, values in curves.items():
        axes.loglog(limits, values, **_STYLES[way])
    axes.set_xticks(limits, map(str, limits))
    axes.xaxis.minorticks_off()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False)
