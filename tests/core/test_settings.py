import pkgutil
from importlib import import_module

import pytest

from grassroots.core import settings as package
from grassroots.core.errors import SettingsError
from grassroots.core.settings.base import Settings, read_toml
from grassroots.core.settings.commands import Coordinating, Experiment, Joining, Network


@pytest.mark.parametrize(
    ("key", "typed", "attribute", "value"),
    [
        ("components", "90%", "components", 0.9),
        ("components", "3", "components", 3),
        ("half-life", "2h", "half_life_s", 7200),
        ("half_life", "500", "half_life_rows", 500),
        ("interval", "20 MS", "interval", 0.02),
        ("bandwidth", "2Mbit/s", "bandwidth", 250_000),
        ("bandwidth", "100kB/s", "bandwidth", 100_000),
    ],
)
def test_values_as_people_type_them(key, typed, attribute, value):
    assert getattr(Network.parse({"components": 1, key: typed}), attribute) == value


@pytest.mark.parametrize("components", ["100%", "200%", "1.0", True, 0, -1, 2.5, "two", "3s"])
def test_a_doubtful_number_of_components_is_refused(components):
    with pytest.raises(SettingsError, match="components"):
        Network.parse({"components": components})


def test_lockstep_cannot_change_under_a_model_of_the_papers_methods():
    def identity(**settings):
        return Network.parse({"components": 1, **settings}).learning.identity

    assert identity(method="atc") != identity(method="atc", lockstep=True)
    assert identity() == identity(lockstep=True, interval=5)


def test_scores_cannot_go_to_their_own_source():
    with pytest.raises(SettingsError, match="cannot go to the source"):
        Joining.parse({"join": "t", "state": "s", "source": "a.csv", "scores": "./a.csv"})


def test_a_wrong_toml_file_names_its_line(tmp_path):
    (tmp_path / "x.toml").write_text("\ufeffscale = true\ndelay = 20ms\n")
    with pytest.raises(SettingsError, match="line 2"):
        read_toml(tmp_path / "x.toml")


def declared():
    for module in pkgutil.iter_modules(package.__path__):
        for found in vars(import_module(f"{package.__name__}.{module.name}")).values():
            if isinstance(found, type) and issubclass(found, Settings) and found is not Settings:
                yield found


def test_settings_are_groups_or_are_composed_of_groups_with_no_name_in_common():
    for kind in declared():
        if kind.__bases__ != (Settings,):
            assert {group.__bases__ for group in kind.__bases__} == {(Settings,)}, kind
            names = [name for group in kind.__bases__ for name in group.model_fields]
            assert len(names) == len(set(names)), kind


@pytest.mark.parametrize(("kind", "own"), [(Coordinating, {"state": "s"}), (Experiment, {})])
def test_a_command_makes_the_checks_of_its_network(kind, own):
    with pytest.raises(SettingsError, match=r"^lockstep would wait for ever on a link"):
        kind.parse({"components": 1, "lockstep": True, "loss": 1} | own)


def test_one_column_cannot_name_the_agents_and_hold_the_labels():
    with pytest.raises(SettingsError, match=r"^one column cannot be both the labels and the"):
        Experiment.parse({"components": 1, "monitor": True, "by": "a", "labels": "a"})
