"""Logs on standard error, for people or for machines."""

import json
import logging
from datetime import UTC, datetime

import click

option = click.option(
    "--log",
    type=click.Choice(["text", "json", "quiet"]),
    default="text",
    envvar="GRASSROOTS_LOG",
    expose_value=False,
    callback=lambda context, parameter, style: configure(style),
    help="Log as text, as one JSON object a line, or only what goes wrong.",
)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        return json.dumps({"time": time, "level": level, "part": record.name, "message": message})


def configure(style: str) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if style == "json" else text)
    logger = logging.getLogger("grassroots")
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if style == "quiet" else logging.INFO)
