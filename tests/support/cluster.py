"""Real PostgreSQL, Redis and S3 (SeaweedFS) servers on loopback, in a temporary directory."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.process import find_free_port
from tests.support.requirements import require_program, skip_or_fail

S3_KEYS = {"AWS_ACCESS_KEY_ID": "test-access", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def find_postgres_program(name):
    """Return the path of the PostgreSQL executable `name`, which Debian keeps off the PATH."""
    paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(paths[-1]) if paths else require_program(name)


class ServiceProcess:
    def __init__(self, directory, command, is_ready, **options):
        self._directory, self._command, self._is_ready, self._options = (
            directory,
            command,
            is_ready,
            options,
        )

    def start(self):
        with (self._directory / "log").open("a") as log:
            command = list(map(str, self._command))
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self._directory, **self._options
            )
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, httpx.HTTPError):
                if self._is_ready():
                    return self
            time.sleep(0.05)
        raise RuntimeError((self._directory / "log").read_text())

    def kill(self):
        """Send SIGKILL to the whole process tree, to simulate a power failure."""
        if self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            parent.send_signal(signal.SIGSTOP)
            for process in [*parent.children(recursive=True), parent]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        time.sleep(0.5)
        self.start()


class Cluster:
    def __init__(self, directory, stack):
        self.ports = {name: find_free_port() for name in ("postgres", "redis", "s3")}
        self.s3_endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        for name in self.ports:
            (directory / name).mkdir()
            service = getattr(self, f"_create_{name}")(directory / name, self.ports[name])
            stack.callback(service.kill)
            setattr(self, name, service.start())

    def create_storage(self):
        """Return the `[storage]` table of a new deployment. Needs `S3_KEYS` in the environment."""
        name = f"t{uuid.uuid4().hex}"
        self.run_postgres_tool("createdb", name)
        return {
            "database": f"postgresql://postgres@127.0.0.1:{self.ports['postgres']}/{name}",
            "files": f"s3://vaiven/{name}",
            "events": f"redis://127.0.0.1:{self.ports['redis']}",
            "s3_endpoint": self.s3_endpoint,
        }

    def run_postgres_tool(self, tool, *arguments, check=True):
        connection_arguments = [
            "-h",
            "127.0.0.1",
            "-p",
            str(self.ports["postgres"]),
            "-U",
            "postgres",
        ]
        return subprocess.run(
            [find_postgres_program(tool), *connection_arguments, *arguments],
            capture_output=True,
            check=check,
        )

    def _create_postgres(self, directory, port):
        # PostgreSQL refuses to run as root.
        user_options = {"user": "postgres"} if os.geteuid() == 0 else {}
        if user_options:
            shutil.chown(directory, "postgres")
        init_command = [
            find_postgres_program("initdb"),
            "-D",
            directory / "data",
            "-U",
            "postgres",
            "-E",
            "UTF8",
        ]
        subprocess.run(
            [*init_command, "-A", "trust", "-N"],
            capture_output=True,
            check=True,
            cwd=directory,
            **user_options,
        )
        command = [
            find_postgres_program("postgres"),
            "-D",
            directory / "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
        ]
        return ServiceProcess(
            directory,
            command,
            lambda: not self.run_postgres_tool("pg_isready", check=False).returncode,
            **user_options,
        )

    def _create_redis(self, directory, port):
        command = [
            require_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
        ]
        return ServiceProcess(
            directory, command, lambda: not socket.create_connection(("127.0.0.1", port)).close()
        )

    def _create_s3(self, directory, port):
        command = [
            require_program("weed"),
            "server",
            f"-dir={directory}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=50"]
        command += ["-s3", "-s3.ip.bind=127.0.0.1", f"-s3.port={port}", "-s3.port.iceberg=0"]
        command += [f"-s3.localSocket={directory}/s3", f"-filer.localSocket={directory}/filer"]
        filer_port = find_free_port()
        command += [
            f"-filer.port={filer_port}",
            f"-master.port={find_free_port()}",
            f"-volume.port={find_free_port()}",
        ]
        command += [
            f"-{component}.port.grpc={find_free_port()}"
            for component in ("master", "volume", "filer", "s3")
        ]

        def is_ready():
            # Uploading into the bucket's directory creates it, and proves that a volume is ready.
            response = httpx.put(
                f"http://127.0.0.1:{filer_port}/buckets/vaiven/up",
                content=b"x" * 9999,
                trust_env=False,
            )
            return (
                response.is_success
                and httpx.get(self.s3_endpoint, trust_env=False).status_code == 403
            )

        return ServiceProcess(directory, command, is_ready, env=os.environ | S3_KEYS)


def format_storage_toml(storage):
    return "[storage]\n" + "".join(f'{key} = "{value}"\n' for key, value in storage.items())


@contextmanager
def run_cluster():
    try:
        import obstore, psycopg, redis  # noqa: E401, F401, I001
    except ImportError:
        skip_or_fail("the `cluster` extra is not installed")
    for program_name in ("redis-server", "weed"):
        require_program(program_name)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        Path(directory).chmod(0o755)
        yield Cluster(Path(directory), stack)
