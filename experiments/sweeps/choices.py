"""The values that an experiment file gives for each setting.

The keys of an inner table get its name in front, as in `data.rows`.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_origin

from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.generating import Generated

# A sweep of more is most likely a slip, and would fill the disk.
RUNS_MAX = 10_000
SCENARIO = "scenario"
_LISTS = {"data"} | {
    name for name, field in Experiment.model_fields.items() if get_origin(field.annotation) is tuple
}
# Here an array is one value. Elsewhere it lists values, as `numpy.linspace` does.
_ARRAYS = ("data", "reference")
_NOT_SWEPT = ("http", "allow_faults", "follow")


class Scenario(NamedTuple):
    name: str
    values: Mapping[str, Any]


def read_choices(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    """In the file's order. Those of `scenario` are `Scenario`s."""
    choices = _flatten(table)
    scenarios = choices.get(SCENARIO, [])
    for name, values in scenarios:
        if swept := [key for key in values if len(choices.get(key, ())) > 1]:
            raise SettingsError(f"{spelled(swept[0])} is both swept and set by the scenario {name}")
    if "data" not in table and not (scenarios and all(_has_data(s.values) for s in scenarios)):
        raise SettingsError('data is required: files, as data = "*.csv", or a [data] table')
    return choices


def spelled(name: str) -> str:
    return name.replace("_", "-")


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _has_data(values: Mapping[str, Any]) -> bool:
    return any(name.partition(".")[0] == "data" for name in values)


def _flatten(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for name, listed in _entries(table):
        if choices.setdefault(name, listed) is not listed:
            raise SettingsError(f"{spelled(name)} is given twice")
    return choices


def _entries(table: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in _NOT_SWEPT:
            raise SettingsError(f"{key} has no place in a sweep")
        if name == SCENARIO:
            yield name, _scenarios(value)
        elif name == "data" and _describes_rows(value):
            for inner, given in dict(value).items():
                if inner in Experiment.model_fields:
                    raise SettingsError(f"{inner} is not a setting of [data]: move it above that")
                yield f"data.{inner.replace('-', '_')}", _values(f"data.{inner}", given)
        elif name == "options" and isinstance(value, Mapping):
            for inner, given in value.items():
                yield f"options.{inner.replace('-', '_')}", _values(f"options.{inner}", given)
        else:
            yield name, _values(name, value)


def _describes_rows(data: Any) -> bool:
    """A dict may also hold each agent's rows."""
    if isinstance(data, Mapping):
        return not any(getattr(value, "ndim", 0) > 1 for value in data.values())
    return isinstance(data, Generated)


def _scenarios(tables: Any) -> list[Scenario]:
    is_table = isinstance(tables, Mapping) and all(isinstance(t, Mapping) for t in tables.values())
    if not (is_table and tables):
        raise SettingsError("give each scenario a table of settings, such as [scenario.storm]")
    scenarios = []
    for name, table in tables.items():
        if SCENARIO in table:
            raise SettingsError(f"the scenario {name} cannot hold other scenarios")
        choices = _flatten(table)
        if swept := [key for key, values in choices.items() if len(values) > 1]:
            raise SettingsError(
                f"the scenario {name} lists values of {spelled(swept[0])}: "
                "give it one, or sweep that outside the scenarios"
            )
        scenarios.append(Scenario(str(name), {key: only for key, (only,) in choices.items()}))
    return scenarios


def _values(name: str, given: Any) -> list[Any]:
    if hasattr(given, "tolist") and name not in _ARRAYS:
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        return [given]
    if name in _LISTS and not any(isinstance(item, list | tuple) for item in given):
        return [given]
    if name == "reference" and not all(isinstance(item, str) or is_array(item) for item in given):
        return [given]
    if not 0 < len(given) <= RUNS_MAX:
        raise SettingsError(f"{name} lists {len(given):,} values: give from 1 to {RUNS_MAX:,}")
    return list(given)
