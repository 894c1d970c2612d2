"""`vaiven serve`."""

import asyncio
import gc
import socket
import sys
from contextlib import suppress
from pathlib import Path

import click
import uvicorn

from vaiven.core.errors import SettingsError
from vaiven.engine.engine import Engine
from vaiven.settings_file import DEFAULT_SETTINGS_PATH
from vaiven.surfaces.app import App
from vaiven.surfaces.cli.logs import configure_logging, log_loop_error
from vaiven.surfaces.cli.settings import get_settings_source
from vaiven.surfaces.console.access import build_console_link
from vaiven.surfaces.http import protocol


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=protocol.LimitedHttpProtocol,
            ws="none",
            log_config=None,
            access_log=False,  # Paths hold signed links.
            proxy_headers=False,  # The app decides, by `trusted_proxies`.
            server_header=False,
            timeout_keep_alive=75,  # Longer than the usual proxy's, which should close first.
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drain the engine before closing the port, so that clients receive their full replies."""
        drain_task = asyncio.ensure_future(self._app.engine.drain())
        while not (drain_task.done() or self.force_exit):
            await asyncio.wait([drain_task], timeout=0.1)
        drain_task.cancel()
        await super().shutdown(sockets)


def run_server(
    config_path: Path | None, data_directory: Path, host: str, port: int, log_format: str
) -> None:
    configure_logging(log_format)
    _raise_open_file_limit()
    app = App(
        Engine(get_settings_source(config_path), data_directory),
        pending_settings_path=DEFAULT_SETTINGS_PATH,
    )
    server = _Server(app)
    with (
        _create_listener(host, port) as listener,
        asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner,
        suppress(KeyboardInterrupt),
    ):
        runner.get_loop().set_exception_handler(log_loop_error)
        runner.run(_start_and_serve(app, server, listener))


async def _start_and_serve(app: App, server: _Server, listener: socket.socket) -> None:
    await app.start()
    settings = app.engine.settings
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}.get(host, host)
    base_url = (settings.server.public_url or f"http://{host}:{port}").rstrip("/")
    click.echo(f"Vaivén is running at {base_url}")
    for name in settings.agents:
        click.echo(f"  Chat with {name}: {base_url}/chat/{name}")
    # Output that is not a terminal ends up in a log, which must not hold the token.
    if sys.stdout.isatty() and (token := await app.engine.api_keys.create_first_console_token()):
        click.echo(
            f"  Console (a secret link, shown only once): {build_console_link(base_url, token)}"
        )
    else:
        click.echo(f"  Console: {base_url}/console (`vaiven console` prints a new link to sign in)")
    # Modules never become garbage, and scanning them would pause every stream.
    gc.freeze()
    # More than the tokens in flight, which the default would scan and promote again and again.
    gc.set_threshold(30_000)
    await server.serve([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = f"cannot listen on {host}:{port}: {error.strerror}; choose another with --port"
        raise SettingsError(cause) from None
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):
        # Connections inherit it. It covers unread data that fits in the kernel's send buffer.
        listener.setsockopt(socket.IPPROTO_TCP, option, int(protocol.STALL_TIMEOUT_SECONDS * 1000))
    return listener


def _raise_open_file_limit() -> None:
    """Raise `RLIMIT_NOFILE`: each stream is a socket, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        target_limit = 65536 if hard_limit == resource.RLIM_INFINITY else min(hard_limit, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, target_limit), hard_limit))
