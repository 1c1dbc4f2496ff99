import json
import re
import subprocess
from collections import Counter

import psutil
import pytest

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.engine import journal as j
from outboard.protocol.messages import Link
from outboard.report import page as pages
from outboard.report.account import Account
from outboard.report.readers import CourierReader, DriverReader
from outboard.report.verdict import Verdict
from tests.conftest import OUTBOARD, environment, serving
from tests.report.journals import NO_VERDICT, account_of, ran

MARKUP = "</script><img src=x onerror=console.log(1)><!--\"'&amp;{{7*7}}"


def row(page, kernel):
    return page.locator("#kernels tbody", has=page.get_by_text(kernel, exact=True)).inner_text()


def test_a_split_run_shows_where_each_kernel_ran_and_why(run, server, habits, browse, tmp_path):
    files = {"OUTBOARD_REPORT": str(tmp_path / "r.html"), "OUTBOARD_TRACE": str(tmp_path / "t")}
    assert run([habits, "frames", "2"], "split=0.75", env=files).stderr == ""

    page = browse(tmp_path / "r.html")
    assert page.inner_text("#launches") == "4 launches of 2 kernels"
    assert re.search(
        rf"25% the local device\s+75% {server.address}\s+2\s+Split between", row(page, "mandelbrot")
    )
    histogram = row(page, "histogram")
    assert re.search(rf"100% {server.address}\s+2\s+On {server.address}: it cannot be", histogram)
    assert re.search(r"line 9: .*\s+atomic_inc\(&bins\[counts", histogram)
    saved = page.inner_text("#members .saved")
    assert page.inner_text("#saved").startswith(f"{saved} saved")
    assert not page.locator("#faults").count()

    box = page.locator("#timeline").bounding_box()
    whole = page.get_attribute("#timeline", "data-shown")
    page.mouse.move(box["x"] + 700, box["y"] + 55)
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
    assert page.inner_text("#fault-count").split() == ["Faults", "2", "no", "command", "failed"]


def test_a_loss_is_shown_with_the_launches_that_were_replayed(browse, tmp_path):
    account = Account(["program"], "remote", 0)
    runs = [j.Ran("k", 0, 1, at, at + 1, 10**9, None, at > 2) for at in (1, 2, 4, 5)]
    news = [j.Changed(0, 3, "lost", "it crashed."), j.Changed(0, 4, "joined")]
    reader = DriverReader(account, ["server"], None, 1, True)
    reader.read([j.Began(0, [True]), j.Changed(0, 0.5, "joined"), *runs[:2], *news, *runs[2:]])
    account.ended = 6
    account.status = 1  # For reasons of the program's own.
    (tmp_path / "r.html").write_text(pages.render(account, NO_VERDICT))
    page = browse(tmp_path / "r.html")
    assert "no command failed" in page.inner_text("#fault-count")
    assert "Replaying 2 launches" in page.inner_text("#faults")
    assert page.inner_text("#launches").startswith("2 launches")


def test_names_that_hold_markup_stay_text(browse, tmp_path):
    account = Account([MARKUP], MARKUP, 0)
    decision = j.Decision(0, MARKUP, 0.5, {MARKUP: 2.0})
    records = [
        j.Began(0, [True, True]),
        j.Changed(0, 0.1, "joined", MARKUP),
        j.Prepared(0, 0.1, 0.2, (MARKUP,)),
        j.Ran(MARKUP, 0, 1, 0.2, 2, 10**9, decision, False),
        j.Outcome(0, 1.8),
        j.Unsplit("", MARKUP, MARKUP, MARKUP),
        *[j.Waited(2 + n / 10, 2.09 + n / 10, 0x11F3, True) for n in range(10)],
        j.Changed(0, 3, "lost", MARKUP),
    ]
    DriverReader(account, [MARKUP, "lab"], None, 1, True).read([*records, j.Ended(3)])
    link = j.Measured(0, 0.1, Link(1e6, 1e6, 0.1, 10, 10, 20, 20))
    CourierReader(account, [MARKUP], None, 2, True).read([link])
    account.ended = 3
    (tmp_path / "r.html").write_text(pages.render(account, Verdict("none", MARKUP, f"`{MARKUP}`")))

    page = browse(tmp_path / "r.html")
    assert not page.locator("img").count()
    assert page.locator("script").count() == 2
    for place, count in {
        "#kernels": 6,
        "#members": 2,
        "#faults": 2,
        "#advice": 2,
        "#verdict": 2,
    }.items():
        assert page.inner_text(place).count(MARKUP) == count
    assert re.search(r", predicted 2 s\s+500 ms\s+1.8 s", page.inner_text("#kernels"))


def test_a_command_that_never_uses_opencl_still_gets_a_page(run, browse, tmp_path):
    run(["false"], "local", env={"OUTBOARD_REPORT": str(tmp_path / "r.html")}, check=False)
    page = browse(tmp_path / "r.html")
    assert page.inner_text("#outcome") == "exit status 1"
    assert "never opened the OpenCL device" in page.inner_text("#verdict")


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """Ten seconds of launches that touch one another, from two programs' kernels of one name."""
    records = [j.Foretold(7, 2), j.Unsplit("p0", "k", "line 1: it is so", "x" * 200)]
    for n in range(10):
        decision = j.Decision(n, f"reason {n}", 1, {"here alone": 0.5})
        records += [ran(1, n, n + 1, 1, decision=decision, program=f"p{n % 2}"), j.Outcome(n, 1)]
        records.append(j.Waited(n, n + 1, j.FINISH, True))
    path = tmp_path_factory.mktemp("page") / "r.html"
    path.write_text(pages.render(account_of(records), NO_VERDICT))
    return path


def place(page, seconds):
    """Where the server's kernel of that moment is drawn."""
    page.locator("#timeline").scroll_into_view_if_needed()
    box = page.locator("#timeline").bounding_box()
    x, y = page.evaluate("time => [x(time), lanes.at(-1).top + 10]", seconds * 1e6)
    return box["x"] + x, box["y"] + y


def shown(page):
    return [int(each) / 1e6 for each in page.get_attribute("#timeline", "data-shown").split()]


def test_rows_keep_namesakes_apart_and_name_the_winner(browse, launches):
    page = browse(launches)
    assert page.inner_text("#launches") == "10 launches of 2 kernels"
    assert re.search(
        r"On lab: reason 1\s+Passed over: here alone, .*\s+That is", row(page, "k (2)")
    )
    assert "7 used, 2 thrown away" in page.inner_text("#ahead")


def test_the_pointer_names_the_launch_under_it_and_not_its_neighbour(browse, launches):
    page = browse(launches)
    for seconds, expected in ((2.99, "k, launch 2, on lab"), (3.01, "k (2), launch 2, on lab")):
        page.mouse.move(*place(page, seconds))
        first, _, why = page.inner_text("#tip").splitlines()
        assert (first, why) == (expected, f"Why: reason {int(seconds)}")


def test_the_timeline_works_by_keyboard(browse, launches):
    page = browse(launches)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.inner_text("#chosen")

    press("Tab", "Tab", "Tab", "Tab")
    assert page.evaluate("document.activeElement.id") == "timeline"
    assert press("ArrowRight").startswith("waiting for kernels")
    assert press("ArrowRight", "ArrowRight", "ArrowDown").endswith("Why: reason 2")
    press("+", "+")
    assert shown(page) == [1.25, 3.75]
    assert press("End").endswith("Why: reason 9")
    assert shown(page) == [7.5, 10]
    assert press("0", "Escape").startswith("Choose")
    assert shown(page) == [0, 10]


def test_on_a_phone_the_page_fits_and_the_timeline_works_by_touch(browse, launches):
    page = browse(launches, 360, has_touch=True, is_mobile=True)
    widest = "Math.max(...[...document.querySelectorAll('body *')].map(e => e.getBoundingClientRect().right))"  # noqa: E501
    assert page.evaluate(widest) <= 360
    page.touchscreen.tap(*place(page, 4.5))
    assert page.inner_text("#chosen").endswith("Why: reason 4")

    def slide(*fingers):
        """Each finger goes from one moment's place to another's."""
        session = page.context.new_cdp_session(page)
        paths = [(place(page, start), place(page, end)) for start, end in fingers]
        for kind, part in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
            points = [{"x": a[0] + (b[0] - a[0]) * part, "y": a[1]} for a, b in paths]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_timeout(150)  # Lifted at speed it would fling, and swallow the next tap.
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    slide((4, 1), (6, 9))
    assert shown(page) == pytest.approx([3.75, 6.25], abs=0.1)
    slide((6, 5))
    assert shown(page) == pytest.approx([4.75, 7.25], abs=0.1)
    page.tap("#zoom-all")
    assert shown(page) == [0, 10]
