"""Starts Vaivén and its peers on loopback, each as its own docs advise for production."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psutil

from benchmarks import peers
from tests.support.process import find_free_port, run_vaiven

ROOT = Path(__file__).parents[1]
PROVIDERS = {"chat": "openai-compatible", "anthropic": "anthropic", "google": "google"}


@dataclass
class RunningServer:
    process: subprocess.Popen
    url: str
    ready_seconds: float
    keys: dict = field(default_factory=dict)

    def list_processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def get_cpu_seconds(self):
        return sum(sum(tree_process.cpu_times()[:4]) for tree_process in self.list_processes())

    def get_memory_mb(self):
        return sum(tree_process.memory_info().rss for tree_process in self.list_processes()) / 2**20

    def build_headers(self, agent="chat"):
        return {"Authorization": f"Bearer {self.keys[agent]}"}


@asynccontextmanager
async def run_server(command, working_directory, environment=None):
    port = find_free_port()
    url, log_path, start_time = (
        f"http://127.0.0.1:{port}",
        Path(working_directory) / f"{port}.log",
        time.perf_counter(),
    )
    with log_path.open("w") as output:
        process = subprocess.Popen(
            [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
            cwd=working_directory,
            env=os.environ | (environment or {}),
            stdout=output,
            stderr=output,
        )
    server = RunningServer(process, url, 0)
    try:
        path = "/health/liveliness" if "litellm" in str(command[0]) else "/health"
        async with aiohttp.ClientSession(raise_for_status=True) as client:
            while not server.ready_seconds:
                if process.poll() is not None:
                    raise RuntimeError(log_path.read_text())
                with suppress(aiohttp.ClientError):
                    await client.get(url + path)
                    server.ready_seconds = time.perf_counter() - start_time
                await asyncio.sleep(0.02)
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            for tree_process in server.list_processes():
                tree_process.kill()
        process.wait()


@asynccontextmanager
async def run_model_server():
    with TemporaryDirectory() as temp_directory:
        command = [sys.executable, "-m", "benchmarks.model_server"]
        async with run_server(command, temp_directory, {"PYTHONPATH": str(ROOT)}) as server:
            yield server.url


def build_settings(model_url, agents):
    """Build the settings TOML. `agents` maps each name to its protocol and extra TOML."""
    text = "[limits]\nactive_conversations = 5000\n"
    for protocol in {protocol for protocol, _ in agents.values()}:
        base_url = model_url + "/v1" * (protocol == "chat")
        text += (
            f'[models.{protocol}]\nprovider = "{PROVIDERS[protocol]}"\nname = "m"\n'
            f'base_url = "{base_url}"\napi_key_env = "MODEL_KEY"\ncontext_tokens = 8000\naccepts = '
            "[]\n"
        )
    for name, (protocol, extra_toml) in agents.items():
        text += f'[agents.{name}]\nmodel = "{protocol}"\n{extra_toml}\n'
    return text


@asynccontextmanager
async def run_vaiven_server(model_url, agents=None, *, key="k", prefix=()):
    agents = agents or {"chat": ("chat", "")}
    with TemporaryDirectory() as temp_directory:
        (Path(temp_directory) / "vaiven.toml").write_text(build_settings(model_url, agents))
        command = [*prefix, sys.executable, "-m", "vaiven", "serve"]
        async with run_server(command, temp_directory, {"MODEL_KEY": key}) as server:
            for agent in agents:
                server.keys[agent] = (
                    await run_vaiven("keys", "create", agent, cwd=temp_directory)
                ).stdout.strip()
            yield server


def install_litellm():
    return peers.ensure_environment("litellm", ["litellm[proxy]"])


@asynccontextmanager
async def run_litellm(model_url):
    def build_model_entry(name, provider, base_url):
        return {
            "model_name": name,
            "litellm_params": {"model": provider, "api_base": model_url + base_url, "api_key": "k"},
        }

    config = {
        "model_list": [
            build_model_entry("chat", "openai/m", "/v1"),
            build_model_entry("anthropic", "anthropic/m", ""),
            build_model_entry("google", "gemini/m", "/v1beta"),
        ],
        "litellm_settings": {"telemetry": False, "set_verbose": False, "json_logs": True},
        "general_settings": {"master_key": (key := f"sk-{os.urandom(16).hex()}")},
    }
    environment = {
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    with TemporaryDirectory() as temp_directory:
        (Path(temp_directory) / "config.yaml").write_text(json.dumps(config))
        command = [install_litellm() / "litellm", "--config", "config.yaml", "--num_workers", "1"]
        async with run_server(command, temp_directory, environment) as server:
            server.keys = dict.fromkeys(PROVIDERS, key)
            yield server


def install_open_webui():
    """Install Open WebUI without torch, which it needs only for local embeddings."""
    python = "3.12"  # The newest version that it supports.
    peers.ensure_environment("open-webui-alone", ["--no-deps", "open-webui"], python=python)
    package = peers.get_distribution("open-webui-alone", "open-webui")
    excluded_packages = ("sentence-transformers", "accelerate")
    requirements = [
        requirement
        for requirement in package.requires
        if "extra ==" not in requirement and not requirement.startswith(excluded_packages)
    ]
    package_arguments = ["--no-deps", f"open-webui=={package.version}"]
    return peers.ensure_environment("open-webui", requirements, package_arguments, python=python)


@asynccontextmanager
async def run_open_webui(model_url, api_key="k"):
    with TemporaryDirectory() as temp_directory:
        environment = {
            "DATA_DIR": temp_directory,
            "OFFLINE_MODE": "true",
            "ANONYMIZED_TELEMETRY": "false",
            "ENABLE_OLLAMA_API": "false",
            "ENABLE_BASE_MODELS_CACHE": "true",
            "GLOBAL_LOG_LEVEL": "WARNING",
            "OPENAI_API_BASE_URL": f"{model_url}/v1",
            "OPENAI_API_KEY": api_key,
            "RAG_EMBEDDING_ENGINE": "openai",
            "RAG_EMBEDDING_BATCH_SIZE": "100",
            "RAG_OPENAI_API_BASE_URL": f"{model_url}/v1",
            "RAG_OPENAI_API_KEY": "k",
            "ENABLE_RETRIEVAL_QUERY_GENERATION": "false",
        }
        async with (
            run_server(
                [install_open_webui() / "open-webui", "serve"], temp_directory, environment
            ) as server,
            aiohttp.ClientSession(server.url, raise_for_status=True) as client,
        ):
            admin = {"name": "admin", "email": "admin@example.com", "password": os.urandom(8).hex()}
            server.keys["chat"] = (
                await (await client.post("/api/v1/auths/signup", json=admin)).json()
            )["token"]
            await client.get("/api/models", headers=server.build_headers())
            yield server
