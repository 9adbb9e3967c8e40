"""A fleet whose devices can only dial out, with the relay that `deploy/` describes."""

import json
import os

import numpy as np
import yaml

from support.containers import DEPLOY, output, tool
from support.fleet import Fleet, eventually, free_port


def test_devices_reach_the_pooled_model_through_the_relay(tmp_path):
    lines = (DEPLOY / "systemd/relay.env").read_text().splitlines()
    relay = dict(line.split("=") for line in lines if not line.startswith("#"))
    service = yaml.safe_load((DEPLOY / "relay.yaml").read_text())["services"]["relay"]
    assert service["environment"].keys() == {*relay, "GRASSROOTS_JOIN"}
    relay |= dict.fromkeys(
        ("GRASSROOTS_LISTEN", "GRASSROOTS_ADVERTISE"), f"127.0.0.1:{free_port()}"
    )
    rng = np.random.default_rng(0)
    shares = {f"van{k}": rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4)) for k in range(3)}
    pooled = np.linalg.eigh(np.corrcoef(np.vstack(list(shares.values())).T)).eigenvectors[:, -1]
    raw = np.linalg.eigh(np.cov(np.vstack(list(shares.values())).T)).eigenvectors[:, -1]

    def agrees(name):
        if (model := fleet.model(name)) is None:
            return False
        answer = raw if np.all(model.scale == 1) else pooled
        return abs(model.components[0] @ answer) > 1 - 1e-6

    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", "1")
        fleet.agent("relay", env=os.environ | relay)
        for name, rows in shares.items():
            np.save(tmp_path / f"{name}.npy", rows)
            fleet.agent(name, "--dial-only", "--source", tmp_path / f"{name}.npy")
        eventually(lambda: all(map(agrees, shares)))
        links = fleet.status()["links"]
        assert links
        assert all("relay" in json.dumps(link) for link in links)


def test_compose_accepts_the_relay(monkeypatch):
    monkeypatch.setenv("PUBLIC_HOST", "fleet.example.org")
    files = ("-f", DEPLOY / "compose.yaml", "-f", DEPLOY / "relay.yaml")
    merged = json.loads(output(tool("docker-compose"), *files, "config", "--format", "json"))
    environment = merged["services"]["relay"]["environment"]
    assert environment["GRASSROOTS_ADVERTISE"] == "fleet.example.org:7471"
