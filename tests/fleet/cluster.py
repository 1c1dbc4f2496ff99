"""A real Ray cluster of two machines with a device each, and `serve --ray` on the first."""

import json
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.conftest import OUTBOARD, environment
from tests.machines import Machine, Network, until

RAY = [sys.executable, "-m", "ray.scripts.scripts"]
CERTIFY = "openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=ray"
HEAD, NODE, CLIENT = "10.77.0.1", "10.77.0.2", "10.77.0.3"


class Cluster(NamedTuple):
    head: Machine
    node: Machine
    client: Machine
    folder: Path
    on_head: dict
    on_client: dict

    def sessions(self):
        status = self.head.run([*OUTBOARD, "status", "--json"], env=self.on_head)
        return json.loads(status.stdout)[0]["sessions"]

    def serve(self, port, *options):
        log = self.folder / f"serve-{port}.log"
        with log.open("w") as errors:
            command = [*OUTBOARD, "serve", "--listen", f"{HEAD}:{port}", *options]
            server = self.head.start(command, env=self.on_head, stderr=errors)
        until(lambda: "outboard: serving" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()

    def command(self, program, port=7433):
        return [
            *OUTBOARD,
            "run",
            "--policy",
            "remote",
            "--server",
            f"{HEAD}:{port}",
            "--",
            *program,
        ]


@contextmanager
def cluster():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray") as name, Network() as network:
        folder = Path(name)
        key, certificate = f"{name}/ray.key", f"{name}/ray.crt"
        names = f"subjectAltName=DNS:localhost,IP:127.0.0.1,IP:{HEAD},IP:{NODE}"
        files = ["-keyout", key, "-out", certificate, "-addext", names]
        subprocess.run([*CERTIFY.split(), *files], check=True, capture_output=True)
        ray = {
            "HOME": name,
            "RAY_TMPDIR": name,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USE_TLS": "1",
            "RAY_TLS_SERVER_KEY": key,
            "RAY_TLS_SERVER_CERT": certificate,
            "RAY_TLS_CA_CERT": certificate,
        }
        head, node, client = map(network.add, (HEAD, NODE, CLIENT))
        on_head = environment(folder / "head", **ray)
        # Ray only counts GPUs, so each machine's PoCL can stand for one.
        size = ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=80000000"]
        for machine, env, role in (
            (head, on_head, ["--head", "--port=6379", "--include-dashboard=false"]),
            (node, environment(folder / "node", **ray), [f"--address={HEAD}:6379"]),
        ):
            start = [*RAY, "start", *role, *size, f"--node-ip-address={machine.address}"]
            with (log := folder / "ray.log").open("w") as output:
                status = machine.start(start, env=env, stdout=output, stderr=output).wait(80)
            assert status == 0, log.read_text()
        token = subprocess.check_output([*OUTBOARD, "token"], env=on_head, text=True)
        on_client = environment(folder / "client", OUTBOARD_TOKEN=token, OUTBOARD_PATIENCE="60")
        running = Cluster(head, node, client, folder, on_head, on_client)
        running.serve(7433, "--ray", f"{HEAD}:6379")
        yield running
