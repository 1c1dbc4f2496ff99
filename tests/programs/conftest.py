from pathlib import Path

import pytest

from emulator.relay import ShapedLink
from outboard.config.address import Address


@pytest.fixture
def link(server):
    with ShapedLink(Address.parse(server.address)) as relay:
        yield relay


@pytest.fixture
def steps(compile_c):
    return compile_c(Path(__file__).with_name("steps.c"))
