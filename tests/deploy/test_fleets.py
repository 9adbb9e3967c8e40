"""Each deployment's own commands, environment and volumes, from the image's install."""

import json
import os
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.linalg import subspace_angles

from grassroots.core.model import Model
from support.containers import (
    DEPLOY,
    PYTHON,
    USER,
    Container,
    build_image,
    compose,
    engine,
    instruction,
    need_index,
    tool,
)
from support.fleet import eventually

ENTRYPOINT = json.loads(instruction("ENTRYPOINT"))
PUMP = runpy.run_path(str(DEPLOY / "sensors.py"))
READ_DASHBOARD = """
import re, sys, urllib.request as u
def get(path):
    headers = {"Authorization": f"Bearer {sys.argv[1]}"}
    return u.urlopen(u.Request(f"http://coordinator:7480/{path}", headers=headers)).read().decode()
scripts = re.findall(r"static/[\\w.-]+", get(""))
assert scripts and all(map(get, [*scripts, "api/view", "metrics"]))
"""

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    need_index()
    if os.geteuid() or not Path(PYTHON).exists():
        pytest.skip(f"this needs root, and {PYTHON}")
    for name in ("bwrap", "setpriv", "pgrep"):
        tool(name)
    folder = tmp_path_factory.mktemp("image")
    installed = build_image(folder)
    # The example's pump takes ten seconds over the rows that a test waits for.
    pump = installed / "sensors.py"
    pump.write_text(pump.read_text().replace("ROWS_PER_S = 100", "ROWS_PER_S = 500"))
    yield installed
    shutil.rmtree(folder)


def converged(folders, rows=1000):
    """Whether every agent holds the pump's true plane, learned from at least `rows` rows."""
    for folder in folders:
        if not (folder / "model.npz").exists():
            return False
        model = Model.load(folder / "model.npz")
        plane = np.array([PUMP["SENSORS"][name][1:] for name in model.feature_names])
        if model.rows < rows or subspace_angles(model.components.T, plane).max() > 0.03:
            return False
    return True


def linked(running, coordinator, agents):
    """Whether `grassroots status` shows these agents, and every link between them up."""
    result = running.run(coordinator, "grassroots", "status", "--json")
    status = json.loads(result.stdout or '{"agents": []}')
    if {agent["name"] for agent in status["agents"]} != set(agents):
        return False
    return bool(status["links"]) and all(link["up"] for link in status["links"])


def from_compose(running, name, service):
    volumes = {path: (running.volume(f"{name}-tmp"), False) for path in service["tmpfs"]}
    if not service.get("read_only"):
        volumes["/state"] = running.volume(name), False
    for mount in service.get("volumes", ()):
        volumes[mount["target"]] = running.volume(mount["source"]), mount.get("read_only", False)
    command = [*(service["entrypoint"] or ENTRYPOINT), *(service["command"] or ())]
    return Container(name, command, service.get("environment", {}), volumes)


def test_the_compose_fleet_converges_in_any_order_and_survives_restarts(image, tmp_path):
    services = json.loads(compose("config", "--format", "json"))["services"]
    replicas = ["3f9a", "77c1", "b20e"]
    roles = {name: name for name in services if name != "agent"} | dict.fromkeys(replicas, "agent")
    with engine(image, tmp_path, roles) as running:
        made = {name: from_compose(running, name, services[role]) for name, role in roles.items()}
        agent, coordinator = made["3f9a"], made["coordinator"]

        def healthy(name):
            probe = services[roles[name]]["healthcheck"]["test"][1:]
            return running.run(made[name], *probe).returncode == 0

        assert running.run(made["init"]).returncode == 0
        token = (running.volume("join") / "token").read_text()
        for name in replicas:
            running.start(made[name])
        eventually(lambda: running.logs().count("is joining") == len(replicas))
        assert not healthy("3f9a")
        running.start(coordinator)
        running.start(made["sensors"])
        eventually(lambda: converged(map(running.volume, replicas)), 120)
        eventually(lambda: linked(running, coordinator, replicas))
        assert all(map(healthy, ["coordinator", *replicas]))

        secret = (running.volume("coordinator") / "http-secret").read_text().strip()
        assert running.run(agent, "python", "-c", READ_DASHBOARD, secret).stderr == ""

        assert running.run(agent, "id", "-u").stdout == f"{USER}\n"
        assert running.run(agent, "ls", "-A", "/join").stdout == "token\n"
        key = (running.volume("secrets") / "key").read_bytes().strip()
        visible = [path for folder, _ in agent.volumes.values() for path in folder.glob("[!.]*")]
        assert not any(key in path.read_bytes() for path in visible)

        # `docker compose stop`, and then `up` again.
        services_up = [container for name, container in made.items() if name != "init"]
        assert [running.stop(container) for container in services_up] == [0] * len(services_up)
        rows = Model.load(running.volume("3f9a") / "model.npz").rows
        assert running.run(made["init"]).returncode == 0
        assert (running.volume("join") / "token").read_text() == token
        for container in services_up:
            running.start(container)
        eventually(lambda: converged(map(running.volume, replicas), rows + 200), 120)
        eventually(lambda: linked(running, coordinator, replicas))


def from_manifest(running, host, workload):
    pod = workload["spec"]["template"]["spec"]
    (spec,), environment = pod["containers"], {}
    for entry in spec.get("env", ()):
        value = entry.get("value", host.partition(".")[0])
        environment[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], value)
    secrets = {
        v["name"]: v["secret"]["secretName"] for v in pod.get("volumes", ()) if "secret" in v
    }
    volumes = {}
    for mount in spec.get("volumeMounts", ()):
        name = secrets.get(mount["name"], f"{host}-{mount['name']}")
        volumes[mount["mountPath"]] = running.volume(name), mount.get("readOnly", False)
    command = [*spec.get("command", ENTRYPOINT), *spec.get("args", ())]
    return Container(host, command, environment, volumes)


def test_the_kubernetes_fleet_converges_by_its_pods_names(image, tmp_path):
    files = [DEPLOY / "kubernetes" / f"{n}.yaml" for n in ("agents", "coordinator", "sensors")]
    agent, *others = (list(yaml.safe_load_all(path.read_text()))[-1] for path in files)
    pods = [f"agent-{number}" for number in range(agent["spec"]["replicas"])]
    workloads = {f"{pod}.agent": agent for pod in pods} | {w["metadata"]["name"]: w for w in others}
    with engine(image, tmp_path, workloads) as running:
        offline = Container(
            "coordinator", [], {}, {"/state": (running.volume("coordinator"), False)}
        )
        init = running.run(offline, *ENTRYPOINT, "admin", "init", "--advertise", "coordinator:7470")
        assert init.returncode == 0
        shutil.copyfile(running.volume("coordinator") / "token", running.volume("join") / "token")
        made = {host: from_manifest(running, host, w) for host, w in workloads.items()}
        for container in made.values():
            running.start(container)
        eventually(lambda: converged(running.volume(f"{pod}.agent-state") for pod in pods), 120)
        eventually(lambda: linked(running, made["coordinator"], pods))
        for host in ("agent-0.agent", "coordinator"):
            for path in ("healthz", "readyz"):
                probe = f"import urllib.request as u; u.urlopen('http://{host}:7480/{path}')"
                assert running.run(made["sensors"], "python", "-c", probe).returncode == 0


def from_unit(running, host, role, volumes):
    unit = (DEPLOY / "systemd" / f"grassroots-{role}.service").read_text()
    unit = unit.replace("%S", "/var/lib").replace("%d", "/run/credentials").replace("%T", "/tmp")
    lines = (DEPLOY / "systemd" / f"{role}.env").read_text() + unit
    environment = dict(re.findall(r"^(?:Environment=)?([A-Z_]+)=(.*)", lines, re.MULTILINE))
    state = "/var/lib/" + re.search("^StateDirectory=(.*)", unit, re.MULTILINE)[1]
    command = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
    return Container(host, command, environment, volumes | {state: (running.volume(host), False)})


def test_the_units_commands_learn_from_growing_files(image, tmp_path):
    pis = ["pi1", "pi2"]
    with engine(image, tmp_path, ["hub", *pis]) as running:
        hub = from_unit(running, "hub", "coordinator", {})
        running.start(hub)
        eventually((running.volume("hub") / "token").exists)
        shutil.copyfile(running.volume("hub") / "token", running.volume("etc") / "token")
        for name in pis:
            rows = [",".join(map(str, PUMP["reading"]().values())) for _ in range(2000)]
            logs = running.volume(f"{name}-log")
            (logs / "sensors.csv").write_text("\n".join([",".join(PUMP["SENSORS"]), *rows, ""]))
            volumes = {"/run/credentials": (running.volume("etc"), True), "/var/log": (logs, True)}
            pi = from_unit(running, name, "agent", volumes)
            pi.environment["GRASSROOTS_CHECKPOINT"] = "1s"
            running.start(pi)
        eventually(lambda: converged(map(running.volume, pis), 3900), 120)
        eventually(lambda: linked(running, hub, pis))
