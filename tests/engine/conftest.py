import pytest

from emulator.profiles import PROFILES
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host
from simulation.world import World


@pytest.fixture
def pool():
    """Makes a host on a simulated pool: a server on `wifi`, and a local device unless `remote`."""

    def pool(
        policy="remote", *, analyst=True, vendor=0, servers=1, device=None, local=None, **options
    ):
        machines = [] if policy == "remote" else [Machine(local or kernels.device(1e-4))]
        for _ in range(servers):
            machines.append(Machine(device or kernels.device(1e-7, vendor), PROFILES["wifi"]))
        world = World(machines, policy, kernels.answer if analyst else None, **options)
        world.engine.output.journal = []
        host = Host(world)
        world.sleep(0.2)
        return host

    return pool
