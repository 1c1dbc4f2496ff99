import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def habits(compile_c):
    return compile_c(Path(__file__).with_name("habits.c"))


@pytest.fixture(scope="module")
def browse():
    """Open a file in headless Chromium. It must raise no error and ask for no other file."""
    complaints = []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)

        def browse(path, width=1160, **options):
            page = browser.new_page(viewport={"width": width, "height": 2600}, **options)
            page.on("pageerror", complaints.append)
            page.on("console", complaints.append)
            page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent))
            page.goto(path.as_uri())
            assert not complaints
            return page

        yield browse
    assert not complaints
