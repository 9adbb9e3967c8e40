import asyncio
import base64
import logging
import socket
import stat

import pytest
from aiohttp import web

from grassroots.core.errors import NetworkError, SettingsError
from grassroots.protocol.http import serve_http
from support.watching import fetch


async def page(request):
    return web.Response(text="private")


def serving(address, folder, ready=True):
    secret_file = folder / "http-secret"
    return serve_http(address, {"/": page}, is_ready=lambda: ready, secret_file=secret_file)


async def get(url, path="", **headers):
    return await asyncio.to_thread(fetch, f"http://127.0.0.1:{url.split(':')[-1]}{path}", **headers)


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


async def test_loopback_needs_no_secret_but_answers_only_to_its_own_names(tmp_path):
    async with serving("localhost:0", tmp_path) as url:
        for host in ("localhost", "LocalHost:9000", "127.0.0.1:80", "[::1]:7480"):
            assert (await get(url, Host=host)).body == b"private"
        for host in ("site.example", "localhost.site.example:80", "127.0.0.1.site.example", "a:b"):
            assert (await get(url, Host=host)).status == 421
        assert (await get(url, "healthz", Host="site.example")).status == 200
        assert (await get(url, method="POST")).status == 405
    assert not list(tmp_path.iterdir())


async def test_any_other_address_needs_the_secret(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    async with serving("0.0.0.0:0", tmp_path) as url:
        secret = (tmp_path / "http-secret").read_text().strip()
        for right in (f"Bearer {secret}", f"bearer {secret}", basic(f"me:{secret}")):
            assert (await get(url, Authorization=right)).body == b"private"
        wrongs = (
            "",
            "Bearer",
            "Bearer é",
            f"Bearer {secret[:-1]}",
            "Basic é",
            basic(secret),
            secret,
        )
        for wrong in wrongs:
            answer = await get(url, Authorization=wrong)
            assert answer.status == 401
            assert answer.headers["WWW-Authenticate"].startswith("Basic")
        assert (await get(url, "absent")).status == 401
        assert (await get(url, "healthz")).body == (await get(url, "readyz")).body == b"ok\n"
    assert stat.S_IMODE((tmp_path / "http-secret").stat().st_mode) == 0o600
    assert secret not in caplog.text + url
    async with serving("0.0.0.0:0", tmp_path) as url:
        assert (await get(url, Authorization=f"Bearer {secret}")).status == 200


@pytest.mark.parametrize("text", ["", "\n", "short", "two lines\nof enough length"])
async def test_a_weak_secret_is_refused(tmp_path, text):
    (tmp_path / "http-secret").write_text(text)
    with pytest.raises(SettingsError, match="at least 16"):
        await serving("0.0.0.0:0", tmp_path).__aenter__()


async def test_a_process_that_is_not_ready_is_still_healthy(tmp_path):
    async with serving("127.0.0.1:0", tmp_path, ready=False) as url:
        assert [(await get(url, path)).status for path in ("healthz", "readyz")] == [200, 503]


async def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(NetworkError, match=f"{address}: Address already in use"):
            await serving(address, tmp_path).__aenter__()
