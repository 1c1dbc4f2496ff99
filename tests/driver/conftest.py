"""The driver inside the tests' own process, with a real worker behind it."""

import os

import numpy as np
import pytest

from outboard.driver import registration
from tests.driver.opencl import ADD, OpenCL


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OUTBOARD_")]:
            patch.delenv(name)
        patch.setenv("OUTBOARD_HOME", str(tmp_path_factory.mktemp("driver")))
        patch.setenv("OUTBOARD_POLICY", "local")
        # With no loader in the way, even a wild handle reaches the driver.
        driver = OpenCL(registration.folder() / "libOpenCL.so")
        driver.add_program = driver.program(ADD)
        driver.home = os.environ["OUTBOARD_HOME"]
    return driver


@pytest.fixture
def api(driver, monkeypatch):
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
