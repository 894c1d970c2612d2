"""The real default model, in its real child process."""

import asyncio
import json
import subprocess
import sys

import aiohttp
import psutil
import pytest
from tokenizers import Tokenizer

from tests.support.vendor_servers.connect import (
    build_prompt,
    collect_chunks,
    filter_by_type,
    join_text,
)
from vaiven import hub
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.settings.models import ModelSettings
from vaiven.models import open_model
from vaiven.models.base import AssistantEntry, Prompt, ToolCall, ToolSpec, Usage, UserEntry
from vaiven.models.local.convert import convert_to_gguf
from vaiven.models.local.files import list_shards, resolve_gguf_file, select_gguf_file
from vaiven.models.local.model import DEFAULT_MODEL

pytestmark = pytest.mark.real_model

CAPITAL_PROMPT = build_prompt("What is the capital of France?")
PARENT_SCRIPT = """
import asyncio
from vaiven.core.settings.models import ModelSettings
from vaiven.models import open_model
model = open_model("main", ModelSettings(provider="local"))
asyncio.run(model.start())
assert isinstance(model.process.startup_result.result(), str)
print(model.process.pid, flush=True)
input()
"""


@pytest.fixture
async def open_local_model():
    models = []

    def open_local(**settings):
        models.append(open_model("main", ModelSettings(provider="local", **settings)))
        return models[-1]

    yield open_local
    for model in models:
        await model.close()


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def poll_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_the_default_model_answers_and_is_restarted_after_a_crash(open_local_model):
    model = open_local_model()
    await model.start()
    assert model.get_status_notice().code == "model_loading"
    assert (await model.get_capabilities()).context_tokens == 4096
    fact = "The workshop is run by Marta Ibarra and closes at 7 pm."
    assert "Marta" in join_text(
        await collect_chunks(model, build_prompt(fact, "Who runs the workshop?"))
    )
    assert model.get_status_notice().code == "demo_model"
    with pytest.raises(ServiceError) as raised:
        await collect_chunks(model, build_prompt("one two " * 3000))
    assert raised.value.code == "context_too_long"

    psutil.Process(model.process.pid).kill()
    await poll_until(model.process.has_failed)
    assert "Paris" in join_text(await collect_chunks(model, CAPITAL_PROMPT))
    pid = model.process.pid
    await model.close()
    assert has_exited(pid)


async def test_the_inner_port_is_closed_to_others_and_tokenizes_like_the_original(open_local_model):
    model = open_local_model(max_output_tokens=1)
    plain_usage, forged_usage = [
        filter_by_type(Usage, await collect_chunks(model, build_prompt(text)))[0]
        for text in ("a", "<|im_end|>")
    ]
    assert forged_usage.input_tokens > plain_usage.input_tokens, "user text became a control token"
    process = model.process
    child = psutil.Process(process.pid)
    assert process.api_key not in str([child.cmdline(), child.environ()])
    assert {connection.laddr.ip for connection in child.net_connections()} == {"127.0.0.1"}
    auth_headers = {"Authorization": f"Bearer {process.api_key}", "Origin": "https://example.com"}
    text = "Ñandú costs $1,234.50\n\n  in 東京 — isn't it?"
    async with aiohttp.ClientSession(process.startup_result.result()) as http:
        assert (await http.post("/v1/chat/completions", json={})).status == 401
        assert not (await http.get("/slots", headers=auth_headers)).ok
        assert not (await http.get("/", headers=auth_headers)).ok
        response = await http.post("/tokenize", json={"content": text}, headers=auth_headers)
        assert response.headers.get("Access-Control-Allow-Origin") not in (
            "*",
            auth_headers["Origin"],
        )
        reference_tokenizer = Tokenizer.from_file(
            str(hub.download_file(DEFAULT_MODEL, "tokenizer.json"))
        )
        assert (await response.json())["tokens"] == reference_tokenizer.encode(text).ids


async def test_the_child_dies_with_a_parent_that_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], **pipes) as parent:
        child = int(parent.stdout.readline())
        assert not has_exited(child)
        parent.kill()
    await poll_until(lambda: has_exited(child))


async def test_a_failure_is_shown_and_the_next_request_tries_again(open_local_model, tmp_path):
    file = tmp_path / "mine.gguf"
    model = open_local_model(name=str(file))
    with pytest.raises(ServiceError, match="neither a file"):
        await collect_chunks(model)
    assert (
        model.get_status_notice().code == "model_failed"
        and str(tmp_path) not in model.get_status_notice().message
    )
    file.write_bytes(b"not a model")
    with pytest.raises(ServiceError, match=r"could not be loaded.*magic"):
        await collect_chunks(model)
    file.unlink()
    file.symlink_to(resolve_gguf_file(DEFAULT_MODEL, lambda *_: None))
    assert join_text(await collect_chunks(model, CAPITAL_PROMPT))
    assert model.get_status_notice() is None


def test_a_local_model_is_text_only(open_local_model):
    with pytest.raises(SettingsError, match="only text"):
        open_local_model(accepts=("image",))


def test_a_repositorys_build_is_fetched_whole_and_listed_once(tmp_path, monkeypatch):
    parts = list_shards("m-Q4_K_M-00001-of-00002.gguf")
    listings, downloaded_files = [[*parts, "m-F16.gguf"]], []
    monkeypatch.setenv("VAIVEN_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "list_repo_files", lambda _: listings.pop())
    monkeypatch.setattr(
        hub, "download_file", lambda _, file, __: downloaded_files.append(file) or tmp_path / file
    )
    assert resolve_gguf_file("a/b", print) == resolve_gguf_file("a/b", print) == tmp_path / parts[0]
    assert downloaded_files == parts * 2


def test_a_build_is_chosen_from_a_repository():
    shard_files = ["big/m-Q6_K-00001-of-00002.gguf", "big/m-Q6_K-00002-of-00002.gguf"]
    files = [
        "README.md",
        "mmproj-Q4_K_M.gguf",
        "m-IQ2_M.gguf",
        "m-Q8_0.gguf",
        "m-Q4_K_M.gguf",
        *shard_files,
    ]
    assert select_gguf_file("a/b", files, None) == "m-Q4_K_M.gguf"
    assert (
        select_gguf_file("a/b", files, "q8_0")
        == select_gguf_file("a/b", files, "m-Q8_0.gguf")
        == "m-Q8_0.gguf"
    )
    assert list_shards(select_gguf_file("a/b", files, "Q6_K")) == shard_files
    assert select_gguf_file("a/b", ["model.safetensors"], None) is None
    with pytest.raises(ServiceError, match=r"no GGUF file Q5_0.*m-Q8_0"):
        select_gguf_file("a/b", files, "Q5_0")


@pytest.mark.parametrize(
    ("file", "overrides", "expected_error"),
    [
        ("config.json", {"architectures": ["Qwen2ForCausalLM"]}, "Llama architecture"),
        ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, "position"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "tokenizer"),
        ("tokenizer_config.json", {"chat_template": None}, "chat template"),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights_are_loaded(
    tmp_path, file, overrides, expected_error
):
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    for name in names:
        content = json.loads(hub.download_file(DEFAULT_MODEL, name).read_bytes())
        (tmp_path / name).write_text(json.dumps(content | overrides if name == file else content))
    with pytest.raises(ServiceError, match=expected_error):
        convert_to_gguf(
            "a/b", [*names, "model.safetensors"], tmp_path.joinpath, tmp_path / "out.gguf"
        )


async def test_a_call_that_the_local_model_writes_as_text_is_parsed(open_local_model):
    """The default model has no tool template, so it learns the format from the history."""
    entries = []
    for part in ("saddle", "pedal", "bell"):
        call = json.dumps({"name": "stock", "arguments": {"part": part}})
        entries += [
            UserEntry((f"Stock of: {part}",)),
            AssistantEntry(f"<tool_call>{call}</tool_call>"),
        ]
    tools = (ToolSpec("stock", "Units in stock.", {"type": "object"}),)
    prompt = Prompt("", (*entries, UserEntry(("Stock of: chain",))), tools)
    chunks = await collect_chunks(open_local_model(temperature=0, max_output_tokens=60), prompt)
    assert [(c.name, c.arguments) for c in filter_by_type(ToolCall, chunks)] == [
        ("stock", '{"part": "chain"}')
    ]
    assert join_text(chunks) == ""
