"""`report.html`: one offline page about a run, with what it takes to repeat it."""

import shlex
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from grassroots.coordinator.metrics import Sample
from grassroots.core.columns import listing
from grassroots.core.files import write_atomically
from grassroots.core.settings.generating import Generated
from grassroots.core.settings.monitoring import Monitoring
from grassroots.experiments.outcome import Outcome
from grassroots.monitoring.monitor import BASELINE
from grassroots.reports.notices import concerns
from grassroots.reports.page import standalone
from grassroots.reports.view import view

_CONFIG = "repeat.toml"
# summary.json has the rest.
_NOTES_MAX = 24
# A column with this much of all the variance is most likely in other units than the rest.
_DOMINANT_SHARE = 0.95


def write_report(outcome: Outcome, path: Path) -> None:
    summary = outcome.summary
    model = outcome.model if "explained_variance_ratio" in summary else None
    # The last sample was measured on the saved models, more exactly than the status's.
    network = summary["network"] | {"latest": outcome.samples[-1]._asdict()}
    settings = network["settings"] | summary["settings"]
    unused = () if settings["monitor"] else Monitoring.model_fields
    run = {
        "ending": summary["ending"],
        "converged": summary["converged"],
        "simulated": summary["simulated"],
        "notes": [*_recipe_notes(summary), *summary["notes"][:_NOTES_MAX]],
        "settings": {name: value for name, value in settings.items() if name not in unused},
        "version": version("grassroots"),
        "recipe": recipe(summary),
    }
    content = view(network, _history(outcome), model)
    # An impairment that was asked for, and withstood, is no mark against the result.
    links = [link | {"impaired": False} for link in network["links"]]
    content["concerns"] = concerns(network | {"links": links})
    if "labels" in summary:
        content["labels"] = _labels(outcome)
    notices = [*summary["warnings"], *caveats(outcome)]
    write_atomically(path, standalone(content | {"run": run, "notices": notices}))


def _history(outcome: Outcome) -> list[Sample]:
    """Reports lag behind the agents, so the two kinds of sample are not interleaved."""
    *reported, last = outcome.samples
    opening = [sample for sample in outcome.opening if sample.time_s < last.time_s]
    after_s = opening[-1].time_s if opening else -1
    return [*opening, *(sample for sample in reported if sample.time_s > after_s), last]


def _labels(outcome: Outcome) -> dict[str, Any]:
    """The judgement at a bounded size: only machines that are drawn keep their incidents."""
    labels: dict[str, Any] = outcome.summary["labels"]
    machines = [
        machine if machine["agent"] in outcome.traces else machine | {"first_incidents": []}
        for machine in labels["machines"]
    ]
    return labels | {"machines": machines, "traces": list(outcome.traces.values())}


def caveats(outcome: Outcome) -> list[str]:
    """What a reader should know before trusting the result."""
    summary = outcome.summary
    found, settings = list(summary["caveats"]), summary["network"]["settings"]
    if settings["monitor"]:
        unscored = [
            name
            for name, arrays in outcome.estimates.items()
            if not any(key.startswith(BASELINE) for key in arrays)
        ]
        if unscored:
            found.append(
                f"Still warming up, so with no scores: {listing(unscored)}. "
                "Give more rows, or a lower --warm-up."
            )
    elif "explained_variance_ratio" in summary and not settings["scale"]:
        model = outcome.model
        widest, total = model.variance.argmax(), model.variance.sum()
        if len(model.variance) > 1 and model.variance[widest] > _DOMINANT_SHARE * total:
            found.append(
                f"{model.feature_names[widest]} alone has {model.variance[widest] / total:.1%} of "
                "the variance. If the columns are in different units, give --scale."
            )
    return found


def _recipe_notes(summary: dict[str, Any]) -> Iterator[str]:
    if summary["settings"].get("allow_faults"):
        yield "Faults from `grassroots inject` are not repeated."
    if isinstance(summary["data"], list) and any("://" in source for source in summary["data"]):
        yield "Addresses are shown without their passwords and options."


def recipe(summary: dict[str, Any]) -> dict[str, str]:
    """What repeats a run: a `shell` command, perhaps with a `toml` file, or else `python`."""
    verb, data = "simulate" if summary["simulated"] else "run", summary["data"]
    settings = {name: value for name, value in summary["settings"].items() if name != "http"}
    from_files = len(data) >= summary["agents"] or (len(data) == 1 and "agents" in settings)
    if isinstance(data, dict) or not from_files:
        return {"python": _python(verb, data, settings)}
    # A flag cannot carry faults, typed options, an array, or a name with a comma in it.
    filed = {name: value for name, value in settings.items() if not _fits_flag(value)}
    words = ["grassroots", verb, *map(_argument, data)]
    words += [_flag(name, value) for name, value in settings.items() if name not in filed]
    words += [f"--config={_CONFIG}"] * bool(filed)
    toml = tomli_w.dumps(filed)
    return {"shell": shlex.join([*words, "--out=repeat"])} | ({"toml": toml} if toml else {})


def _argument(source: str) -> str:
    """A file whose name starts with a dash must not read as an option."""
    return f"./{source}" if source.startswith("-") and source != "-" else source


def _fits_flag(value: Any) -> bool:
    if isinstance(value, dict):
        return False
    return not isinstance(value, list) or all(
        isinstance(item, str) and "," not in item and item == item.strip() for item in value
    )


def _flag(name: str, value: Any) -> str:
    word = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{word}" if value else f"--no-{word}"
    return f"--{word}={','.join(value) if isinstance(value, list) else value}"


def _python(verb: str, data: Any, settings: dict[str, Any]) -> str:
    names, source = verb, "rows"
    if isinstance(data, dict):
        names = f"Generated, {verb}"
        given = Generated.parse(data).model_dump(exclude_defaults=True)
        source = f"Generated({', '.join(f'{name}={value!r}' for name, value in given.items())})"
    arguments = [source, *(f"{name}={value!r}" for name, value in settings.items())]
    call = f"{verb}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    return f"from grassroots.experiments import {names}\n\noutcome = {call}\n"
