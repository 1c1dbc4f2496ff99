"""What recording costs, how large a long run's page is, and how fast a fleet moves bytes.

cost    the same steps with and without --report, in turns
page    the size of a page for 100,000 launches, and the time that Chromium takes to show it
fleet   bulk transfer through a Ray cluster and through a plain server, in network namespaces
"""

import re
import shutil
import statistics
import time

from benchmarks.harness import OUTBOARD, ROOT, Rig, parser, table

HABITS = ROOT / "tests/report/habits.c"
WORK = {"launches": ("burst", 60_000), "write, launch, read": ("loop", 4000)}


def cost(turns: int, policies: list[str]) -> None:
    def rows(rig: Rig):
        for policy in policies:
            for name, (mode, count) in WORK.items():
                command = [rig.compile(HABITS), mode, count]
                times: dict[bool, list[float]] = {False: [], True: []}
                for turn in range(turns):
                    for recorded in (False, True) if turn % 2 else (True, False):
                        flags = ["--report", "report.html"] * recorded
                        run = rig.measure(command, policy, flags=flags, env={"TIMED": "1"})
                        times[recorded].append(float(run.output.split()[0]) / count * 1e6)
                ratios = [b / a for a, b in zip(times[False], times[True], strict=True)]
                low, middle, high = (f"{r - 1:+.1%}" for r in statistics.quantiles(ratios))
                yield (
                    policy,
                    name,
                    *map(statistics.median, times.values()),
                    middle,
                    f"{low} to {high}",
                )

    with Rig() as rig:
        table(["policy", "work", "µs", "µs, recorded", "cost", "quartiles"], rows(rig))


def page() -> None:
    from playwright.sync_api import sync_playwright

    def rows(rig: Rig, browser):
        for name, (mode, _) in WORK.items():
            file = rig.folder / f"{mode}.html"
            rig.measure([rig.compile(HABITS), mode, 100_000], "remote", flags=["--report", file])
            tab = browser.new_page()
            began = time.perf_counter()
            tab.goto(file.as_uri())
            tab.screenshot()
            yield (
                name,
                tab.inner_text("#launches"),
                file.stat().st_size / 1e3,
                time.perf_counter() - began,
            )

    with Rig() as rig, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        table(["work", "the page says", "kB", "s to open and paint"], rows(rig, browser))


def fleet(turns: int) -> None:
    from tests.fleet.cluster import HEAD, cluster

    ports = {"a plain server": 7434, "through Ray": 7433}
    speeds: dict[str, list[list[float]]] = {name: [] for name in ports}
    with cluster() as running, Rig() as rig:
        short = [rig.compile(HABITS), "loop", "1"]
        running.serve(ports["a plain server"])
        for _ in range(turns):
            for name, port in ports.items():
                time.sleep(1.5)  # Until the spare worker, or Ray's next process, has started.
                bench = [*OUTBOARD, "bench", "--server", f"{HEAD}:{port}", "--device", "/absent.so"]
                output = running.client.run(bench, env=running.on_client, check=True).stdout
                found = re.findall(r"([\d.]+) ([MG])bit/s", output)
                figures = [float(n) * (125 if unit == "G" else 0.125) for n, unit in found]
                time.sleep(1.5)
                began = time.perf_counter()
                running.client.run(running.command(short, port), env=running.on_client, check=True)
                speeds[name].append([*figures, time.perf_counter() - began])
    rows = [
        [name, *map(statistics.median, zip(*each, strict=True))] for name, each in speeds.items()
    ]
    table(["server", "up, MB/s", "down, MB/s", "s for a program of one launch"], rows)


def main() -> None:
    options = parser(__doc__, ("cost", "page", "fleet"))
    options.add_argument("--turns", type=int, default=9)
    options.add_argument("--policies", nargs="+", default=["remote", "auto"])
    chosen = options.parse_args()
    if "cost" in chosen.parts:
        cost(chosen.turns, chosen.policies)
    if "page" in chosen.parts:
        page()
    if "fleet" in chosen.parts:
        fleet(chosen.turns)


if __name__ == "__main__":
    main()
