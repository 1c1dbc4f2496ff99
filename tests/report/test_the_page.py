import json
import re
import subprocess
from collections import Counter

import psutil

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.engine import journal as j
from outboard.protocol.messages import Link
from outboard.report import page as pages
from outboard.report.account import Account
from outboard.report.readers import CourierReader, DriverReader
from tests.conftest import OUTBOARD, environment, serving

MARKUP = "</script><img src=x onerror=console.log(1)><!--\"'&amp;{{7*7}}"


def row(page, kernel):
    return page.locator("#kernels tbody", has=page.get_by_text(kernel, exact=True)).inner_text()


def test_a_split_run_shows_where_each_kernel_ran_and_why(run, server, habits, browse, tmp_path):
    files = {"OUTBOARD_REPORT": str(tmp_path / "r.html"), "OUTBOARD_TRACE": str(tmp_path / "t")}
    assert run([habits, "frames", "2"], "split=0.75", env=files).stderr == ""

    page = browse(tmp_path / "r.html")
    assert page.inner_text("#launches") == "4 launches of 2 kernels"
    assert re.search(
        rf"25% the local device\s+75% {server.address}\s+2\s+Split", row(page, "mandelbrot")
    )
    assert re.search(rf"100% {server.address}\s+2\s+Whole: .*bins", row(page, "histogram"))
    assert not page.locator("#faults").count()

    box = page.locator("#timeline").bounding_box()
    whole = page.get_attribute("#timeline", "data-shown")
    page.mouse.move(box["x"] + 700, box["y"] + 55)
    assert "waiting for" in page.inner_text("#tip")
    page.mouse.down()
    page.mouse.move(box["x"] + 900, box["y"] + 55)
    page.mouse.up()
    start, end = map(int, page.get_attribute("#timeline", "data-shown").split())
    assert 0 < start < end < int(whole.split()[1])
    page.dblclick("#timeline")
    assert page.get_attribute("#timeline", "data-shown") == whole

    events = [e for e in json.loads((tmp_path / "t").read_text())["traceEvents"] if e["ph"] == "X"]
    assert Counter(event["name"] for event in events) == {"mandelbrot": 4, "histogram": 2}
    for thread in {event["tid"] for event in events}:
        times = [t for e in events if e["tid"] == thread for t in (e["ts"], e["ts"] + e["dur"])]
        assert all(a <= b + 0.002 for a, b in zip(times, times[1:], strict=False))  # noqa: RUF007


def test_faults_are_listed_with_what_mended_them(run, habits, browse, tmp_path):
    program = [habits, "frames", "3"]
    with serving(tmp_path) as server, ShapedLink(Address.parse(server.address)) as link:
        flags = [
            "--policy",
            "remote",
            "--server",
            str(link.address),
            "--report",
            tmp_path / "r.html",
        ]
        with subprocess.Popen(
            [*OUTBOARD, "run", *flags, "--", *program, "pause"],
            env=environment(tmp_path / "client", OUTBOARD_TOKEN=server.token),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            link.cut_after(down=20_000)
            process.stdout.readline()
            for worker in psutil.Process(server.process.pid).children():
                worker.kill()
            assert process.communicate("\n")[0] == run(program, None).stdout

    page = browse(tmp_path / "r.html")
    cut, loss = page.locator("#faults .callout").all_inner_texts()
    assert f"the connection to {link.address} broke" in cut and "resumed" in cut
    # Whether anything is replayed depends on whether a checkpoint came first.
    assert f"{link.address} was lost" in loss and "It joined" in loss
    assert page.inner_text("#launches") == "6 launches of 2 kernels"


def test_a_loss_is_shown_with_the_launches_that_were_replayed(browse, tmp_path):
    account = Account(["program"], "remote", 0)
    runs = [j.Ran("k", 0, 1, at, at + 1, 10**9, None, at > 2) for at in (1, 2, 4, 5)]
    news = [j.Changed(0, 3, "lost", "it crashed."), j.Changed(0, 4, "joined")]
    reader = DriverReader(account, ["server"], None, 1, True)
    reader.read([j.Began(0, [True]), j.Changed(0, 0.5, "joined"), *runs[:2], *news, *runs[2:]])
    account.ended = 6
    (tmp_path / "r.html").write_text(pages.render(account))
    page = browse(tmp_path / "r.html")
    assert "Replaying 2 launches" in page.inner_text("#faults")
    assert page.inner_text("#launches").startswith("2 launches")


def test_names_that_hold_markup_stay_text(browse, tmp_path):
    account = Account([MARKUP], MARKUP, 0)
    decision = j.Decision(0, MARKUP, 0.5, {MARKUP: 2.0})
    records = [
        j.Began(0, [True]),
        j.Changed(0, 0.1, "joined", MARKUP),
        j.Prepared(0, 0.1, 0.2, (MARKUP,)),
        j.Ran(MARKUP, 0, 1, 0.2, 2, 10**9, decision, False),
        j.Outcome(0, 1.8),
        *[j.Waited(2 + n / 10, 2.09 + n / 10, 0x11F3, True) for n in range(10)],
        j.Changed(0, 3, "lost", MARKUP),
    ]
    DriverReader(account, [MARKUP], None, 1, True).read(records)
    link = j.Measured(0, 0.1, Link(1e6, 1e6, 0.01, 10, 10, 20, 20))
    CourierReader(account, [MARKUP], None, 2, True).read([link])
    account.ended = 3
    (tmp_path / "r.html").write_text(pages.render(account))

    page = browse(tmp_path / "r.html")
    assert not page.locator("img").count()
    assert page.locator("script").count() == 2
    for place, count in (("#kernels", 4), ("#members", 2), ("#faults", 2), ("#advice", 1)):
        assert page.inner_text(place).count(MARKUP) == count
    assert re.search(r": predicted 2 s\s+500 ms\s+1.8 s", page.inner_text("#kernels"))


def test_a_command_that_never_uses_opencl_still_gets_a_page(run, browse, tmp_path):
    run(["false"], "local", env={"OUTBOARD_REPORT": str(tmp_path / "r.html")}, check=False)
    page = browse(tmp_path / "r.html")
    assert page.inner_text("#outcome") == "exit status 1"
    assert "never opened the OpenCL device" in page.inner_text("header")
