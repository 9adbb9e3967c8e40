"""Options made from a group of settings, so that each is declared and validated once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from grassroots.core.settings.base import Group, Settings, read_toml

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
_FIRST_SECTION = "Options"
_SHORT_FLAGS = {"components": ["-p"]}
_METAVARS = {
    "to_seconds": "TIME",
    "_to_names": "A,B",
    "_to_half_life": "ROWS|TIME",
    "_to_budget": "SIZE/day",
    "_to_options": "NAME=VALUE,…",
    "_to_file": "PATH",
    "_to_delay": "TIME|ROUNDS",
    "_to_bandwidth": "SIZE/s",
    "_to_some": "N|SHARE",
    "Path": "PATH",
}


class _Option(click.Option):
    def __init__(self, *flags: Any, section: str, **settings: Any) -> None:
        super().__init__(*flags, **settings)
        self.section = section


class Sectioned(click.Command):
    """A command whose help lists its options in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {_FIRST_SECTION: []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "section", _FIRST_SECTION)
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def options(
    group: type[Settings], *, skip: tuple[str, ...] = (), environment: bool = True
) -> Callable[[Command], Command]:
    """Give a command `--config` and one option for each field of `group`."""

    def decorate(command: Command) -> Command:
        command = click.option(
            "--config",
            type=PATH,
            envvar="GRASSROOTS_CONFIG" if environment else None,
            help="Read settings from TOML.",
        )(command)
        for part in reversed(_groups_of(group)):
            section = vars(part).get("help_section", _FIRST_SECTION)
            for name, field in reversed(part.model_fields.items()):
                if field.description and name not in skip:
                    command = _option(name, field, section, environment)(command)
        return command

    return decorate


def _groups_of(settings: type[Settings]) -> list[type[Settings]]:
    """Those that it is composed of, or itself if it declares any settings of its own."""
    groups = [base for base in settings.__bases__ if issubclass(base, Settings)]
    is_composed = sum(len(group.model_fields) for group in groups) == len(settings.model_fields)
    return groups if is_composed else [settings]


def gather(group: type[Group], values: dict[str, Any], **defaults: Any) -> Group:
    """Validate what `options` collected: options, then the environment, then the TOML file."""
    source = click.get_current_context().get_parameter_source
    given = {name: v for name, v in values.items() if source(name) is not ParameterSource.DEFAULT}
    config = given.pop("config", None)
    return group.parse(defaults | (read_toml(config) if config else {}) | given)


def _option(
    name: str, field: FieldInfo, section: str, environment: bool
) -> Callable[[Command], Command]:
    word = name.replace("_", "-")
    variable = f"GRASSROOTS_{name.upper()}" if environment else None
    common: dict[str, Any] = {
        "cls": _Option,
        "section": section,
        "envvar": variable,
        "help": field.description,
    }
    if field.annotation is bool:
        flag = f"--{word}/--no-{word}" if field.default else f"--{word}"
        return click.option(flag, name, is_flag=True, default=field.default, **common)
    if field.is_required():
        common["help"] += "  [required]"
    elif field.default:
        common["help"] += f"  [default: {field.default}]"
    flags = [*_SHORT_FLAGS.get(name, []), f"--{word}"]
    return click.option(*flags, name, metavar=_metavar(field), **common)


def _metavar(field: FieldInfo) -> str:
    for annotation in (field.annotation, *get_args(field.annotation)):
        if get_origin(annotation) is Literal:
            return "|".join(map(str, get_args(annotation)))
    kind = f"{field.metadata} {field.annotation}"
    number = "N" if "int" in kind else "X" if "float" in kind else "TEXT"
    return next((metavar for clue, metavar in _METAVARS.items() if clue in kind), number)
