"""The driver inside the tests' own process, with a real worker behind it.

Tests that are marked `both_fronts` run through a host as well.
"""

import os
import shutil

import numpy as np
import pytest

from outboard.driver import registration
from tests.driver.hosts import hosting
from tests.driver.opencl import ADD, OpenCL


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    if "front" in metafunc.fixturenames and marked("both_fronts") and not marked("embedded"):
        metafunc.parametrize("front", ["embedded", "host"])


def _load(home, front):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OUTBOARD_")]:
            patch.delenv(name)
        chosen = {"HOME": str(home), "POLICY": "local", "WARM": "0", "FRONT": front}
        for name, value in chosen.items():
            patch.setenv(f"OUTBOARD_{name}", value)
        # With no loader in the way, even a wild handle reaches the driver.
        library = registration.folder() / "libOpenCL.so"
        if front == "host":  # A library chooses its front once, so this takes a second copy.
            library = shutil.copy(library, library.with_name("copy.so"))
        driver = OpenCL(library)
        driver.add_program = driver.program(ADD)
        driver.home = str(home)
    return driver


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return _load(tmp_path_factory.mktemp("driver"), "embedded")


@pytest.fixture(scope="session")
def hosted_driver(tmp_path_factory):
    return _load(tmp_path_factory.mktemp("hosted"), "host")


@pytest.fixture(scope="session")
def token(tmp_path_factory):
    """Of a host for apps."""
    with hosting(tmp_path_factory.mktemp("apps"), "--policy", "local") as token:
        yield token


@pytest.fixture
def front():
    return "embedded"


@pytest.fixture
def api(request, front, monkeypatch):
    driver = request.getfixturevalue("driver" if front == "embedded" else "hosted_driver")
    monkeypatch.setenv("OUTBOARD_HOME", driver.home)
    driver.queue = driver.new_queue()
    return driver


@pytest.fixture
def add(api):
    """Enqueues a launch that adds `n` to a buffer's first `size` ints."""
    kernel = api.CreateKernel(api.add_program, "add")

    def add(buffer, n, size=1, **options):
        api.set(kernel, buffer, np.int32(n))
        return api.launch(kernel, size, **options)

    add.kernel = kernel
    return add
