"""Containers without an engine: the Dockerfile's own install, run unprivileged on test hosts."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.namespaces import hosts

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PREFIX = "/opt/grassroots"
# The suite's own interpreter may lie in a home folder, which the image's user cannot enter.
PYTHON = "/usr/bin/python3"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")


def instruction(name):
    """The arguments of the Dockerfile's first such instruction."""
    return re.search(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[1]


USER = int(instruction("USER").partition(":")[0])


def tool(name):
    beside = Path(sys.executable).parent
    return shutil.which(name, path=f"{os.environ['PATH']}:{beside}") or pytest.skip(
        f"{name} is not installed"
    )


def need_index():
    if not os.environ.get("GRASSROOTS_TEST_PIP"):
        pytest.skip("GRASSROOTS_TEST_PIP is not set, and this test downloads packages")


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compose(*arguments):
    plain = {name: v for name, v in os.environ.items() if not name.startswith("GRASSROOTS_")}
    return output(tool("docker-compose"), "-f", DEPLOY / "compose.yaml", *arguments, env=plain)


def build_image(folder):
    """Run the Dockerfile's build stage on what .dockerignore lets in. Returns what it installs."""
    context, installed = folder / "context", folder / "installed"
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    tools = f'python() {{ {PYTHON} "$@"; }}; pip() {{ {sys.executable} -m pip "$@"; }}; umask 022'
    output(
        "sh", "-ec", f"{tools}; {instruction('RUN').replace(PREFIX, str(installed))}", cwd=context
    )
    for script in (installed / "bin").glob("grassroots"):
        script.write_text(script.read_text().replace(str(installed), PREFIX))
    return installed


@dataclass
class Container:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    volumes: dict[str, tuple[Path, bool]] = field(default_factory=dict)
    """By where it is mounted: a folder, and whether it is read-only."""


class Engine:
    """Gives each name a host of its own. What is not a volume is read-only."""

    def __init__(self, image, folder, places, stack):
        self.image, self.folder, self.places, self._stack = image, folder, places, stack
        self.processes = {}
        lines = [f"{host.address} {name}\n" for name, host in places.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))

    def volume(self, name):
        path = self.folder / "volumes" / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.chown(path, USER, USER)
        return path

    def run(self, container, *command):
        """As `docker exec`, or with no command, the container's own to its end."""
        arguments = self._arguments(container, command or container.command)
        return subprocess.run(arguments, capture_output=True, text=True, timeout=120)

    def start(self, container):
        with (self.folder / f"{container.name}.log").open("a") as log:
            arguments = self._arguments(container, container.command)
            process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stderr=log)
        self._stack.callback(self._kill, process)
        self.processes[container.name] = process

    def stop(self, container):
        """As `docker stop`. Returns the exit status."""
        process = self.processes[container.name]
        os.kill(self._first_process(process), signal.SIGTERM)
        return process.wait(30)

    def logs(self):
        return "\n".join(f"--- {p.name}\n{p.read_text()}" for p in self.folder.glob("*.log"))

    def _kill(self, process):
        if process.poll() is None:
            os.kill(self._first_process(process), signal.SIGKILL)
        process.wait()

    def _first_process(self, process):
        return int(output("pgrep", "-P", str(process.pid)))

    def _arguments(self, container, command):
        system = [path for path in ("/usr", "/bin", "/lib", "/lib64") if Path(path).exists()]
        volumes = {path: (path, True) for path in system} | {PREFIX: (self.image, True)}
        volumes |= {"/etc/hosts": (self.folder / "hosts", True)} | container.volumes
        mounts = []
        for target, (source, read_only) in volumes.items():
            mounts += ["--perms", "755", "--dir", Path(target).parent]
            mounts += ["--ro-bind" if read_only else "--bind", source, target]
        built_in = instruction("ENV").replace("$PATH", "/usr/bin:/bin").split()
        return [
            *self.places[container.name].prefix,
            *(
                "bwrap",
                "--unshare-pid",
                "--as-pid-1",
                "--unshare-uts",
                "--hostname",
                container.name,
            ),
            *("--proc", "/proc", "--dev", "/dev", *mounts, "--remount-ro", "/", "--chdir", "/"),
            *("setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", "--no-new-privs"),
            *("env", "-i", *built_in, *(f"{k}={v}" for k, v in container.environment.items())),
            *command,
        ]


@contextmanager
def engine(image, folder, names):
    with hosts(len(names)) as made, ExitStack() as stack:
        running = Engine(image, folder, dict(zip(names, made, strict=True)), stack)
        try:
            yield running
        finally:
            print(running.logs())
        assert "Traceback" not in running.logs()
