"""The HTTP server that both roles share: its probes, and who may read the rest.

On loopback anyone on the machine may read. On any other address a reader needs the secret.
"""

import base64
import hmac
import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from grassroots.core.errors import NetworkError, SettingsError, StorageError
from grassroots.core.files import write_atomically
from grassroots.core.folder import make_folder
from grassroots.protocol.addresses import Address, resolve

log = logging.getLogger(__name__)
SECRET_FILE = "http-secret"
# Nothing limits the rate of guesses, so a secret must be too long to guess.
SECRET_CHARS_MIN = 16
_SECRET_BYTES = 24
# An open dashboard must not hold up the exit.
_SHUTDOWN_S = 0.5
_PROBES = ("/healthz", "/readyz")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def serve_http(
    address: str | None,
    pages: Mapping[str, Handler],
    *,
    is_ready: Callable[[], bool],
    secret_file: Path,
) -> AsyncIterator[str]:
    """Serve `pages` by path, and the two probes. Yields the URL."""
    wanted = Address.parse(address or "127.0.0.1:0")
    try:
        found = await resolve(wanted)
    except OSError as error:
        raise NetworkError(f"cannot serve HTTP at {wanted}: {error.strerror or error}") from error
    private = ipaddress.ip_address(found.host).is_loopback
    app = web.Application(middlewares=[_guard(None if private else _load_secret(secret_file))])
    probes = zip(_PROBES, (_probe(lambda: True), _probe(is_ready)), strict=True)
    app.add_routes(web.get(path, handler) for path, handler in (*probes, *pages.items()))
    app.on_response_prepare.append(_add_headers)
    # aiohttp would log a traceback for each malformed request, with whatever secret it held.
    quiet = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=_SHUTDOWN_S)
    await runner.setup()
    try:
        port = await _listen(runner, found)
        if not private:
            log.info("the secret for HTTP is in %s", secret_file)
        # A loopback server answers to no other name, and a browser cannot open a wildcard.
        host = socket.gethostname() if found.wildcard else found.host if private else wanted.host
        yield f"http://{Address(host, port)}/"
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, address: Address) -> int:
    try:
        await web.TCPSite(runner, *address).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise NetworkError(f"cannot serve HTTP at {address}: {reason}") from error
    return int(runner.addresses[0][1])


def _load_secret(path: Path) -> str:
    try:
        if not path.exists():
            make_folder(path.parent)
            write_atomically(
                path, f"{secrets.token_urlsafe(_SECRET_BYTES)}\n".encode(), private=True
            )
        secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    if len(secret) < SECRET_CHARS_MIN or not (secret.isascii() and secret.isprintable()):
        raise SettingsError(
            f"{path} must hold one line of at least {SECRET_CHARS_MIN} ASCII characters"
        )
    return secret


def _probe(passes: Callable[[], bool]) -> Handler:
    async def probe(request: web.Request) -> web.Response:
        return web.Response(text="ok\n") if passes() else web.Response(status=503, text="no\n")

    return probe


def _guard(secret: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _PROBES:
            return await handler(request)
        if secret is None and not _names_this_machine(request.host):
            raise web.HTTPMisdirectedRequest(text="Open this as localhost or 127.0.0.1.\n")
        if secret is not None and not hmac.compare_digest(_offered(request), secret.encode()):
            raise web.HTTPUnauthorized(
                headers={"WWW-Authenticate": 'Basic realm="Grassroots"'},
                text=f"Give the contents of the file {SECRET_FILE} as the password, "
                "with any user name, or as a Bearer token.\n",
            )
        try:
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("cannot answer a request for %s", request.path)
            raise

    return guard


def _names_this_machine(host: str) -> bool:
    """Any other name could be a web site's own, pointed at loopback to read what is there."""
    try:
        name = Address.parse(host, port=80).host.lower()
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="replace")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Server"] = "grassroots"
