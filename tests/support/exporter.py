"""Real node_exporters on loopback, each reading the /proc of a made-up host."""

import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from support.broker import free_port

NODE_EXPORTER = shutil.which("prometheus-node-exporter")
_COLLECTORS = "cpu diskstats loadavg meminfo netdev stat time vmstat"
_TICK_S = 0.01


class MadeUpHost:
    """Its counters follow `load`, the share of the time that its processors are busy."""

    def __init__(self, folder, cpus, disks, interfaces, seed):
        self.folder, self.load, self.port = folder, 0.2, free_port()
        self.url = f"http://127.0.0.1:{self.port}/metrics"
        self._cpus, self._disks, self._interfaces = cpus, disks, interfaces
        self._rng, self._totals, self._drift = np.random.default_rng(seed), np.zeros(6), 0.0
        (folder / "net").mkdir(parents=True)
        self.advance(1000)

    def advance(self, seconds):
        self._drift += -0.01 * self._drift + 0.02 * self._rng.normal()
        load = min(1, self.load * np.exp(self._drift))
        rates = np.array([100 * load, 0, 4e3 * load, 1e6 * load, 9e3 * load, 5e3 * load])
        rates *= self._rng.gamma(10, 0.1, 6)
        rates[1] = max(0, 100 - rates[0])
        self._totals += seconds * rates
        busy, idle, sectors, octets, switches, faults = self._totals.astype(int)
        times = f"{busy} 0 {busy // 5} {idle} 0 0 0 0 0 0\n"
        cpus = "".join(f"cpu{number} {times}" for number in range(self._cpus))
        disk = f"{sectors // 8} 0 {sectors} 0 {sectors // 4} 0 {2 * sectors} 0 0 {sectors // 9} 0\n"
        traffic = f"{octets} {octets // 900} 0 0 0 0 0 0 " * 2
        files = {
            "stat": f"cpu {times}{cpus}ctxt {switches}\nbtime 1700000000\n",
            "loadavg": f"{load * self._cpus:.2f} 0.5 0.5 1/100 1\n",
            "meminfo": f"MemTotal: 8000000 kB\nMemAvailable: {7e6 - 1e6 * load:.0f} kB\n",
            "vmstat": f"pgfault {faults}\npswpout 0\noom_kill 0\n",
            "diskstats": "".join(f"8 {i} {name} {disk}" for i, name in enumerate(self._disks)),
            "net/dev": "\n\n" + "".join(f"{name}: {traffic}\n" for name in self._interfaces),
        }
        for name, text in files.items():
            (self.folder / "next").write_text(text)
            (self.folder / "next").replace(self.folder / name)


@contextmanager
def exporting(folder, cpus, disks, interfaces, seed=0):
    if NODE_EXPORTER is None:
        pytest.skip("prometheus-node-exporter is not installed")
    host, stop = MadeUpHost(folder, cpus, disks, interfaces, seed), threading.Event()

    def live():
        last = time.monotonic()
        while not stop.wait(_TICK_S):
            host.advance(-last + (last := time.monotonic()))

    options = [f"--path.procfs={folder}", f"--web.listen-address=127.0.0.1:{host.port}"]
    options += ["--collector.disable-defaults", "--no-collector.netdev.netlink"]
    options += [f"--collector.{name}" for name in _COLLECTORS.split()]
    (thread := threading.Thread(target=live)).start()
    with subprocess.Popen([NODE_EXPORTER, *options], stderr=subprocess.DEVNULL) as process:
        try:
            yield host
        finally:
            stop.set()
            thread.join()
            process.kill()
