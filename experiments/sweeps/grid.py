"""From an experiment file to its runs: every combination of the values that it lists."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.experiment import QUALIFIED, check_qualifiers
from grassroots.core.settings.faults import Fault
from grassroots.core.settings.generating import Generated
from grassroots.core.settings.learning import Learning
from grassroots.experiments.sweeps.choices import (
    RUNS_MAX,
    SCENARIO,
    Scenario,
    is_array,
    read_choices,
    spelled,
)
from grassroots.experiments.sweeps.inputs import Inputs
from grassroots.experiments.sweeps.runs import Grid, Held, Run
from grassroots.learning.registry import check_names, option_names

# A round can take a millisecond, so the usual period would leave a curve a few points.
_CLOSE_REPORT_S = 0.01
# Where methods are compared, each goes without the others' tuning, so it runs once for all of it.
# A method has no use for a setting if it refuses this harmless value.
_TUNING = {"step": 0.01, "combine": "chordal", "rank": 2, "block": 100}


def make_grid(table: Mapping[str, Any], folder: Path) -> Grid:
    """Paths in `table` start from `folder`.

    A combination that is not valid is left out. A value that is valid in none is an error.
    """
    choices = read_choices(table)
    axes = tuple(name for name, values in choices.items() if len(values) > 1 or name == SCENARIO)
    varied = {*axes, *(name for one in choices.get(SCENARIO, ()) for name in one.values)}
    if (count := math.prod(map(len, choices.values()))) > RUNS_MAX:
        raise SettingsError(f"{count:,} combinations are past the limit of {RUNS_MAX:,}")
    inputs = Inputs(folder)
    runs: dict[tuple[str, str | None], Run] = {}
    skipped: dict[str, int] = {}
    idle = {(name, i): "" for name, values in choices.items() for i in range(len(values))}
    for places in itertools.product(*(range(len(values)) for values in choices.values())):
        picks = dict(zip(choices, places, strict=True))
        values = _settle({name: choices[name][i] for name, i in picks.items()}, varied)
        used = [pick for pick in picks.items() if pick[0] in values]
        labels = {name: _label(values[name], picks[name]) for name in axes if name in values}
        try:
            run = _make_run(values, labels, inputs)
        except SettingsError as error:
            reason = f"scenario {labels[SCENARIO]}: {error}" if SCENARIO in labels else str(error)
            skipped[reason] = skipped.get(reason, 0) + 1
            idle |= {pick: reason for pick in used if idle.get(pick) == ""}
        else:
            runs.setdefault((run.identity(), labels.get(SCENARIO)), run)
            for pick in used:
                idle.pop(pick, None)
    for (name, _), reason in idle.items():
        raise SettingsError(reason or f"none of the methods uses {spelled(name)}")
    return Grid(axes, tuple(runs.values()), skipped)


def _settle(values: dict[str, Any], varied: set[str]) -> dict[str, Any]:
    """One combination, with its scenario's settings and without those that it has no use for."""
    own = values[SCENARIO].values if SCENARIO in values else {}
    values, unused = values | dict(own), set[str]()
    method, rule = (
        str(values.get(name, Experiment.model_fields[name].default))
        for name in ("method", "combine")
    )
    options = _inner(values, "options")
    if "method" in varied:
        unused.update(_others_tuning(method, options))
        if method == "covariance" and values.get("late") != "wait":
            unused.add("late")
    if options and varied & {"method", "combine"}:
        known = option_names(method, None if "combine" in unused else rule)
        unused.update(f"options.{name}" for name in options.keys() - known)
    unused.update(name for name, needed in QUALIFIED.items() if needed in varied - values.keys())
    if "data.tails" in varied and values.get("data.tails", "gaussian") == "gaussian":
        unused.add("data.tail_shape")
    return {name: value for name, value in values.items() if name not in unused}


def _others_tuning(method: str, options: Mapping[str, Any]) -> set[str]:
    own = {name: options[name] for name in options.keys() & option_names(method)}

    def takes(**tuning: Any) -> bool:
        try:
            check_names(
                Learning.parse({"components": 2, "method": method, "options": own} | tuning)
            )
        except SettingsError:
            return False
        return True

    if not takes():
        return set()
    return {name for name, value in _TUNING.items() if not takes(**{name: value})}


def _make_run(values: Mapping[str, Any], labels: dict[str, str], inputs: Inputs) -> Run:
    outer = {k: v for k, v in values.items() if not k.startswith(("data.", "options."))}
    plain = {name: value for name, value in outer.items() if name not in ("data", SCENARIO)}
    if options := _inner(values, "options"):
        plain["options"] = options
    if not isinstance(live := plain.pop("live", False), bool):
        raise SettingsError(f"live is true or false, not {live!r}")
    settings = _sampled(Experiment.parse(plain), live=live)
    check_names(settings.learning)
    check_qualifiers(settings.model_fields_set)
    (settings, named), data = inputs.anchored(settings), _data(values, inputs)
    if "faults" in labels:
        labels["faults"] = _label([_describe(fault) for fault in settings.faults], 0)
    parsed = dict(settings) | {"live": live}
    parsed |= {f"options.{name}": value for name, value in settings.options.items()}
    if isinstance(data, Generated):
        parsed |= {f"data.{name}": value for name, value in data}
    plainly = {
        name: parsed[name] if isinstance(parsed.get(name), int | float) else label
        for name, label in labels.items()
    }
    files = (*(() if isinstance(data, Generated | Held) else data), *named)
    return Run(data, settings, live, files, labels, plainly)


def _sampled(settings: Experiment, *, live: bool) -> Experiment:
    """Live agents can only be sampled through their reports, which go by the clock."""
    by_reports = live == bool(settings.sample_every)
    update: dict[str, Any] = {"sample_every": None} if live else {}
    if by_reports and settings.report is None:
        update["report"] = _CLOSE_REPORT_S
    return settings.model_copy(update=update)


def _data(values: Mapping[str, Any], inputs: Inputs) -> tuple[str, ...] | Generated | Held:
    inner = _inner(values, "data")
    if "data" not in values:
        return Generated.parse(inner)
    for name in inner:
        raise SettingsError(f"data.{name} describes generated rows, but data names files")
    return inputs.data(values["data"])


def _inner(values: Mapping[str, Any], table: str) -> dict[str, Any]:
    prefix = f"{table}."
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}


def _describe(fault: Fault) -> str:
    lasting = "" if fault.duration is None else f" for {fault.duration:g}s"
    return f"{fault.describe()} at {fault.at:g}s{lasting}"


def _label(value: Any, place: int) -> str:
    """Arrays have no names, so they go by their place in the list."""
    if isinstance(value, Scenario):
        return value.name
    items = value if isinstance(value, list | tuple) else [value]
    if any(getattr(item, "ndim", 0) for item in items if is_array(item)):
        return f"#{place + 1}"
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    return " + ".join(words) or "none"
