from pathlib import Path

import pytest

from outboard.config.address import Address
from outboard.transport.shaped import ShapedLink


@pytest.fixture
def link(server):
    with ShapedLink(Address.parse(server.address)) as relay:
        yield relay


@pytest.fixture
def steps(compile_c):
    return compile_c(Path(__file__).with_name("steps.c"))
