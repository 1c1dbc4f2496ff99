import tempfile
import time

import pytest

from emulator.profiles import Profile
from tests.conftest import serving

ADD = "a[0] += 1;"

# Long enough that 1000 launches have all left before any answer is back, and short enough that no
# heartbeat crosses them.
FAR = Profile.steady(100, 100, 150)


@pytest.fixture
def server(tmp_path_factory):
    """A new one. A server that has carried other tests' bulk data may take a round trip more."""
    with serving(tmp_path_factory.mktemp("server")) as running:
        yield running


def test_only_results_cost_round_trips(run, steps, server, link, tmp_path):
    def trips(*launches, pause=0):
        time.sleep(pause)  # For the server's next spare worker.
        new_client = {
            "OUTBOARD_HOME": tempfile.mkdtemp(dir=tmp_path),
            "OUTBOARD_TOKEN": server.token,
        }
        before = link.traffic()
        printed = run([steps, ADD, *launches], address=link.address, env=new_client).stdout
        assert printed.split() == [str(count) for count in launches]
        return link.since(before).round_trips

    trips(2)  # Fills the server's compiler cache.
    link.shape(FAR)
    # If the machine dawdles, acknowledgements can lengthen a chain. Nothing can shorten one.
    # The four are TLS, the hello, the build and the result.
    assert 4 in (trips(1, pause=n / 4) for n in range(10))
    assert 4 + 2 in (trips(1, 1, 1000, pause=n / 4) for n in range(10))
