"""Draw the manual's plot of what `auto` gains, from results/corpus.md's sections "With ..."."""

import re
from collections import defaultdict
from collections.abc import Iterator

from benchmarks import charts
from benchmarks.harness import ROOT


def rows(text: str) -> Iterator[dict[str, str]]:
    """Each row of a page's tables, by the first word of each column's head."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *body = (line.strip("| ").split(" | ") for line in table.splitlines())
        names = [re.sub(r"[`,]", "", each).split(" ")[0] for each in head]
        yield from (dict(zip(names, cells, strict=False)) for cells in body)


def main() -> None:
    page = (ROOT / "benchmarks/results/corpus.md").read_text()
    panels: dict[str, dict[str, dict[str, float]]] = {}
    for title, text in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", page, re.MULTILINE):
        series: dict[str, dict[str, float]] = defaultdict(dict)
        for row in rows(text):
            if row.keys() >= {"program", "link", "run", "local", "auto"} and row["run"] == "first":
                series[row["link"]][row["program"]] = float(row["local"]) / float(row["auto"])
        if title.startswith("With") and series:
            panels[title] = series
    title, unit = "A first run under the default policy", "times as fast as the local device alone"
    charts.dots(ROOT / "docs/images/gains.svg", title, unit, panels, even=1)


if __name__ == "__main__":
    main()
