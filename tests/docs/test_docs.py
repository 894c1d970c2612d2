"""The manual's settings are valid, its examples run, and its links resolve."""

import asyncio
import re
import subprocess
import sys
import tomllib

import pytest

from tests.docs import settings_page
from tests.docs.excerpts import assert_valid_excerpt
from tests.support.files import create_pdf
from tests.support.requirements import ROOT
from tests.support.server import ApiClient, build_settings, serve_asgi_app
from vaiven import Engine

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_the_settings_page_is_current():
    assert settings_page.PAGE_PATH.read_text(encoding="utf-8") == settings_page.render_page()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "toml")], ids=lambda page: page.name
)
def test_settings_in_the_docs_are_valid(page):
    for block in find_code_blocks(page, "toml"):
        if "project" not in (settings := tomllib.loads(block)):
            assert_valid_excerpt(settings)


def test_the_cluster_settings_are_valid():
    assert Engine(ROOT / "deploy" / "cluster.toml").settings.storage.events


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text(encoding="utf-8")


async def test_the_python_examples_run(model, tmp_path, monkeypatch, capsys):
    engine_alone, streaming, mounted = find_code_blocks(ROOT / "docs" / "python.md", "python")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    (tmp_path / "report.pdf").write_bytes(create_pdf(["It concludes that PELICANS are birds."]))

    command = [sys.executable, "-c", engine_alone]
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("Hello there.\n", "")
    assert "PELICANS" in str(model.requests[-1])

    exec(mounted + streaming, namespace := {})
    async with serve_asgi_app(namespace["app"]) as url, ApiClient(url) as anonymous_client:
        assert (await anonymous_client.get("/help/chat/support")).is_success
        model.enqueue_reply(0.2, "Streamed", 0.2, " too.")
        await namespace["print_reply"](
            await namespace["chat"].engine.create_conversation("support"), "Hi"
        )
    assert capsys.readouterr().out == "Streamed too."
