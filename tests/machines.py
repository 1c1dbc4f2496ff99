"""Machines made of namespaces: each has its own processes, and one cable to a private switch.

There is no route out, so what multicasts or calls home by default reaches nobody.
"""

import os
import subprocess
import time
from pathlib import Path

import psutil


def until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return value


class Machine:
    def __init__(self, outer):
        namespaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
        first = ["sh", "-c", "echo; cat; :"]  # It reaps orphans, and ends when the test does.
        self._holder = subprocess.Popen(
            [*outer, *namespaces, *first], stdout=subprocess.PIPE, stdin=subprocess.PIPE
        )
        with self._holder.stdout as output:
            assert output.readline(), "this user cannot make namespaces"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self.enter = ["nsenter", "-t", str(self.pid), *_user(self.pid), "-n", "-p", "-m"]
        """Words that run the command after them on this machine."""
        self.ip("link set lo up")

    def ip(self, *commands):
        network = ["nsenter", "-t", str(self.pid), *_user(self.pid), "-n"]
        batch = "\n".join(commands).encode()
        subprocess.run([*network, "ip", "-batch", "-"], input=batch, check=True)

    def move(self, address):
        self.address = address
        self.ip("addr flush dev eth0", f"addr add {address}/24 dev eth0")

    def run(self, command, **options):
        options = {"capture_output": True, "text": True, "timeout": 80} | options
        return subprocess.run([*self.enter, *map(str, command)], **options)

    def start(self, command, **options):
        """It ends with the machine, if not before."""
        return subprocess.Popen([*self.enter, *map(str, command)], text=True, **options)

    def kill(self):
        """End every process on it at once."""
        self._holder.stdin.close()
        self._holder.wait()


class Network:
    def __init__(self):
        self._machines = []

    def __enter__(self):
        # Root needs no user namespace, and some systems allow none.
        self._switch = Machine(["unshare", *(["--map-root-user"] if os.geteuid() else [])])
        self._switch.ip("link add switch type bridge mcast_snooping 0", "link set switch up")
        return self

    def __exit__(self, *_):
        for machine in (*self._machines, self._switch):
            machine.kill()

    def add(self, address):
        inside = ["nsenter", "-t", str(self._switch.pid), *_user(self._switch.pid)]
        machine = Machine([*inside, "unshare"] if os.geteuid() else ["unshare"])
        self._machines.append(machine)
        port = f"port{len(self._machines)}"
        self._switch.ip(
            f"link add {port} type veth peer name eth0 netns {machine.pid}",
            f"link set {port} master switch up",
        )
        machine.ip("link set eth0 up")
        machine.move(address)
        return machine


def _user(pid):
    same = Path(f"/proc/{pid}/ns/user").readlink() == Path("/proc/self/ns/user").readlink()
    return [] if same else ["-U", "--preserve-credentials"]
