import json
import re
import tomllib

import pytest
import yaml

from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.commands import Coordinating, Joining
from support.containers import DEPLOY, PREFIX, ROOT, compose, need_index, output, tool
from support.shell import COMMAND

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SUFFIXES = (".yaml", ".env", ".service")
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))


def test_compose_accepts_its_file_and_publishes_only_on_loopback():
    services = json.loads(compose("config", "--format", "json"))["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not {"ports", "container_name", "hostname"} & services["agent"].keys()


def test_the_manifests_fit_the_kubernetes_schemas():
    validator = pytest.importorskip("kubernetes_validate")
    documents = list(yaml.safe_load_all(output(tool("kustomize"), "build", DEPLOY / "kubernetes")))
    assert len(documents) == 6
    for document in documents:
        validator.validate(document, "1.34", strict=True)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_accepts_the_unit_and_finds_it_confined(unit, tmp_path):
    analyze, copy = tool("systemd-analyze"), tmp_path / unit.name
    copy.write_text(unit.read_text().replace(f"{PREFIX}/bin/grassroots", COMMAND))
    output(analyze, "verify", "--recursive-errors=no", copy)
    assert int(re.search(r"LimitNOFILE=(\d+)", unit.read_text())[1]) > 2 * AGENTS_MAX
    # Exposure is in tenths, from 0 to 100.
    assert "OK" in output(analyze, "security", "--offline=true", "--threshold=20", copy)


def test_every_variable_is_an_option_and_every_tag_is_this_release():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.suffix in SUFFIXES)
    options = {*Coordinating.model_fields, *Joining.model_fields, "log", "option"}
    assert {name.lower() for name in re.findall(r"GRASSROOTS_(\w+)", text)} <= options
    assert set(re.findall(r"(?:grassroots:|newTag: )([\d.]+)", text)) == {PROJECT["version"]}


def test_every_dependency_has_an_aarch64_wheel():
    need_index()
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["mqtt"]]
    pins = output(
        *(tool("uv"), "pip", "compile", "-", "--no-header", "--no-annotate"),
        *("--only-binary", ":all:", "--python-version", "3.11"),
        # Debian 12, and the Raspberry Pi OS built on it, have glibc 2.36.
        *("--python-platform", "aarch64-manylinux_2_36"),
        input="\n".join(wanted),
    )
    assert len(pins.splitlines()) > len(wanted)
