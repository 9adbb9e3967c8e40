"""A coordinator and agents started by hand, each with the installed command."""

import asyncio
import json
import signal
import socket
import subprocess
import time

from grassroots.coordinator.client import command
from grassroots.core.errors import GrassrootsError
from grassroots.core.model import Model
from support.shell import COMMAND


def eventually(probe, seconds=60):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"{probe} was not true within {seconds} s"
        time.sleep(0.1)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Fleet:
    """A context manager that kills whatever it started. No process may print a traceback."""

    def __init__(self, folder):
        self.folder, self.state = folder, folder / "coordinator"
        self.processes, self._commands, self._log_starts = {}, {}, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.processes:
            self.kill(name)
        for name in self.processes:
            print(f"--- {name}\n{self.log(name)[-3000:]}")
            assert "Traceback" not in self.log(name)

    def coordinator(self, *options, listen=None, prefix=()):
        listen = listen or f"127.0.0.1:{free_port()}"
        arguments = ["coordinator", "--state", self.state, "--listen", listen, *options]
        self._start("coordinator", [*prefix, COMMAND, *arguments])
        eventually((self.state / "token").exists)

    def agent(self, name, *options, folder=None, token=None, prefix=(), **popen):
        """`folder` also names the process, if another one has the agent's name."""
        arguments = ["agent", "--join", token or self.state / "token", "--name", name, *options]
        folder = folder or name
        return self._start(
            folder, [*prefix, COMMAND, *arguments, "--state", self.folder / folder], **popen
        )

    def restart(self, name, *options):
        self._start(name, [*self._commands[name], *options])

    def kill(self, name, number=signal.SIGKILL, wait=True):
        """Signal a process, and return its exit status."""
        process = self.processes[name]
        process.send_signal(number)
        if not wait:
            return None
        status = process.wait(30)
        if process.stdin:
            process.stdin.close()
        return status

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def log_since_start(self, name):
        return (self.folder / f"{name}.log").read_bytes()[self._log_starts[name] :].decode()

    def model(self, name):
        path = self.folder / name / "model.npz"
        return Model.load(path) if path.exists() else None

    def status(self):
        try:
            return json.loads(asyncio.run(command(self.state, "status")))
        except GrassrootsError:
            return {"agents": [], "links": [], "refused": [], "alarms": [], "latest": None}

    def latest(self, figure):
        """Of the coordinator's last sample. One that has just started has none."""
        return (self.status()["latest"] or {}).get(figure)

    def agents(self):
        return {agent["name"]: agent for agent in self.status()["agents"]}

    def _start(self, name, arguments, **popen):
        with (self.folder / f"{name}.log").open("a") as log:
            self._commands[name], self._log_starts[name] = list(map(str, arguments)), log.tell()
            self.processes[name] = subprocess.Popen(self._commands[name], stderr=log, **popen)
        return self.processes[name]
