"""`report.html`: one offline page about a run, with what it takes to repeat it."""

import json
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Any

from grassroots.coordinator.web.page import standalone
from grassroots.coordinator.web.view import view
from grassroots.core.files import write_atomically
from grassroots.core.settings.generating import Generated
from grassroots.experiments.outcome import Outcome

_CONFIG = "repeat.toml"


def write_report(outcome: Outcome, path: Path) -> None:
    summary = outcome.summary
    model = outcome.model if "explained_variance_ratio" in summary else None
    content = view(
        summary["network"] | {"latest": outcome.samples[-1]._asdict()}, outcome.samples, model
    )
    content["run"] = {
        "ending": summary["ending"],
        "simulated": summary["simulated"],
        "notes": summary["notes"],
        "settings": summary["network"]["settings"] | summary["settings"],
        "version": version("grassroots"),
        "recipe": recipe(summary),
    }
    write_atomically(path, standalone(content))


def recipe(summary: dict[str, Any]) -> dict[str, str]:
    """What repeats a run: a `shell` command, perhaps with a `toml` file, or else `python`."""
    verb, data = "simulate" if summary["simulated"] else "run", summary["data"]
    settings = {name: value for name, value in summary["settings"].items() if name != "http"}
    if isinstance(data, dict) or not data:
        return {"python": _python(verb, data, settings)}
    # Faults have no flags, and a flag cannot carry a name with a comma in it.
    filed = {name: value for name, value in settings.items() if not _fits_flag(value)}
    words = ["grassroots", verb, *(f"./{file}" if file.startswith("-") else file for file in data)]
    words += [_flag(name, value) for name, value in settings.items() if name not in filed]
    words += [f"--config={_CONFIG}"] * bool(filed)
    toml = "".join(f"{name} = {_toml(value)}\n" for name, value in filed.items())
    return {"shell": shlex.join([*words, "--out=repeat"])} | ({"toml": toml} if toml else {})


def _fits_flag(value: Any) -> bool:
    return not isinstance(value, list) or all(
        isinstance(item, str) and "," not in item and item == item.strip() for item in value
    )


def _flag(name: str, value: Any) -> str:
    word = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{word}" if value else f"--no-{word}"
    return f"--{word}={','.join(value) if isinstance(value, list) else value}"


def _toml(value: Any) -> str:
    if isinstance(value, list):
        items = [_toml(item) for item in value]
        if any(isinstance(item, dict) for item in value):
            return "[\n" + "".join(f"  {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _python(verb: str, data: Any, settings: dict[str, Any]) -> str:
    imports, source = f"from grassroots.experiments.local import {verb}\n", "rows"
    if data:
        imports = f"from grassroots.core.settings.generating import Generated\n{imports}"
        given = Generated.parse(data).model_dump(exclude_defaults=True)
        source = f"Generated({', '.join(f'{name}={value!r}' for name, value in given.items())})"
    arguments = [source, *(f"{name}={value!r}" for name, value in settings.items())]
    return f"{imports}\noutcome = {verb}(\n" + "".join(f"    {a},\n" for a in arguments) + ")\n"
