"""Helpers that run the `vaiven` command in a subprocess."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import suppress

import httpx

COMMAND = [sys.executable, "-m", "vaiven"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def run_vaiven(*arguments, cwd, stdin=None):
    """Run `vaiven` with `arguments` until it exits, without blocking the event loop."""
    command = [*COMMAND, *map(str, arguments)]
    return await asyncio.to_thread(
        subprocess.run, command, cwd=cwd, input=stdin, capture_output=True, text=True, check=False
    )


class ServerProcess:
    """A `vaiven serve` subprocess whose port stays the same across restarts."""

    def __init__(self, directory, *arguments, command=COMMAND, environment=None):
        self.directory, self.port = directory, find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = directory / f"server-{self.port}.log"
        self._command = [*command, "serve", "--port", str(self.port), *map(str, arguments)]
        self._environment = environment or {}

    async def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.directory,
                stdout=log,
                stderr=log,
                env=os.environ | self._environment,
            )
        async with httpx.AsyncClient(trust_env=False, timeout=120) as client, asyncio.timeout(120):
            while self.process.poll() is None:
                with suppress(httpx.TransportError):
                    (await client.get(f"{self.url}/health")).raise_for_status()
                    return self
                await asyncio.sleep(0.02)
        raise RuntimeError(self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def create_key(self, agent="support"):
        result = await run_vaiven("keys", "create", agent, cwd=self.directory)
        assert result.returncode == 0, result.stderr
        return result.stdout.removesuffix("\n")

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        self.kill()
