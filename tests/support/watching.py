"""What watches a network: an HTTP client, a browser and promtool."""

import re
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.fleet import eventually

HOSTILE = ["<img src=x onerror=f()>", "</script><b>b</b>", "$x^2$ %{x}", "a&amp;b", "[red]\\n"]
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes


def fetch(url, method="GET", **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, None, headers, method=method), None, 30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Answer(response.status, dict(response.headers), response.read())


def url_of(fleet, name):
    """Where a process of the fleet now serves HTTP, by way of loopback."""
    port = eventually(lambda: re.search(r"http://\S+:(\d+)/", fleet.log_since_start(name)))[1]
    return f"http://127.0.0.1:{port}/"


def samples(text):
    """Each metric's value, by its name followed by its labels' values."""
    return {
        (sample.name, *(sample.labels[key] for key in sorted(sample.labels))): sample.value
        for family in text_string_to_metric_families(text.decode())
        for sample in family.samples
    }


def write_rows(path, names, count, seed=0):
    """A chain: each column is the one before it, plus noise."""
    rows = np.random.default_rng(seed).normal(size=(count, len(names))).cumsum(axis=1)
    np.savetxt(path, rows, "%.5f", ",", header=",".join(names), comments="")
    return path


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not installed")


def promtool(*arguments, **options):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


@contextmanager
def browser_page(**options):
    """A page in headless Chromium, on which no script may fail or break the page's policy."""
    api = pytest.importorskip("playwright.sync_api")
    path, errors = program("chromium", "chromium-browser", "google-chrome"), []
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as browser,
    ):
        page = browser.new_page(**options)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Security" in line.text and errors.append(line.text))
        yield page
    assert not errors


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
