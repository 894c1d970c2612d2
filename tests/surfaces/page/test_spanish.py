"""A Spanish page translates the server's English messages and keeps their values."""

import ast
import io
import re
import zipfile
from pathlib import Path

import pytest
from playwright.async_api import expect

import vaiven
from tests.surfaces.page.parts import TEXT_FILE, build_image_file, build_widget_script
from vaiven.core.parts import Notice
from vaiven.models import errors
from vaiven.surfaces.page.assets import STATIC_DIRECTORY

SPANISH_LOCALE = {"locale": "es-ES"}
OTHER_SURFACES = (
    "channels",
    "cli",
    "console",
    "gptbots",
    "openai",
    "compat",
    "url_download",
    "settings_reloader",
)
NON_PAGE_ERRORS = {"body_too_large", "forbidden", "host_not_allowed", "malformed_json"}
"""The page makes no such request, or would not have loaded."""

SETUP_ERRORS = {"not_public", "origin_not_allowed", "unauthorized"}
"""The page replaces these with its own messages."""

DETAILED_NOTICES = [
    (
        "file_too_large",
        "The file is larger than 25 MB, the limit for document files.",
        "Supera el límite de 25 MB.",
    ),
    (
        "file_too_large",
        "my file is larger than 0.5 MB, the limit for image files.",
        "my file: Supera el límite de 0,5 MB.",
    ),
    (
        "file_too_large",
        "a.wav is larger or longer than the model takes.",
        "a.wav: Es demasiado grande o largo para el modelo.",
    ),
    (
        "file_too_complex",
        "The Plan.xlsx: A sheet has more than 5,000,000 cells.",
        "The Plan.xlsx: Supera el límite de 5.000.000 celdas.",
    ),
    (
        "file_too_complex",
        "a.pdf: It needs more than 2,048 MB of memory to process.",
        "a.pdf: Supera el límite de 2048 MB.",
    ),
    (
        "file_too_complex",
        "a.pdf: The file has 12,000 pages; the limit is 2,000.",
        "a.pdf: Tiene 12.000 páginas; el límite es 2000.",
    ),
    (
        "text_too_long",
        "The text is longer than 100,000 characters.",
        "Supera el límite de 100.000 caracteres.",
    ),
    (
        "too_many_files",
        "A message takes at most 3 attachments.",
        "Adjuntos por mensaje: 3 como máximo.",
    ),
    (
        "ocr_limit",
        "a.zip: README: Pages 51, 52 and 7 more: "
        "Not read: the limit is 50 scanned pages or images.",
        "a.zip: README: Páginas 51, 52 y 7 más: Sin leer: el límite es de 50 páginas o imágenes.",
    ),
    (
        "page_damaged",
        "Re: Page 1.pdf: Page 3: The page is damaged.",
        "Re: Page 1.pdf: Página 3: La página está dañada.",
    ),
    (
        "file_shortened",
        "file (1).xlsx (12,000 rows in 2 sheets) was shortened to fit: the model got passages.",
        "file (1).xlsx (12.000 filas en 2 hojas) es largo: "
        "el modelo recibió los pasajes que vienen al caso y una muestra.",
    ),
    (
        "file_not_sent",
        "The model's context has no room for a.pdf, $1.pdf and 2 more. Name a file to use it.",
        "El modelo no tiene espacio para a.pdf, $1.pdf y 2 más. Nombra un archivo para usarlo.",
    ),
    (
        "file_not_sent",
        "a.png: The file does not fit in the model's context. "
        "The model got only the text read from it.",
        "a.png: El modelo no pudo recibir el archivo, solo el texto que se leyó en él.",
    ),
    ("read_failed", "a.doc could not be read.", "a.doc: No se pudo leer el archivo."),
    (
        "rate_limited",
        "This agent has reached its limit for today.",
        "El agente alcanzó su límite por hoy.",
    ),
    (
        "model_downloading",
        "Downloading the voice: 12 of 60 MB.",
        "Descargando el modelo de voz: 12 de 60 MB.",
    ),
]


def collect_error_codes():
    codes, root = set(errors._MESSAGES), Path(vaiven.__file__).parent
    for path in root.rglob("*.py"):
        package, *subpath = path.relative_to(root).with_suffix("").parts
        if package == "surfaces" and subpath[0] in OTHER_SURFACES:
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(
                    ast.Name("Notice" | "Refused" | "ServiceError"), [ast.Constant(code), *_]
                ):
                    codes.add(code)
    return sorted(codes - NON_PAGE_ERRORS - SETUP_ERRORS)


@pytest.fixture
def render_notices(open_chat, monkeypatch):
    """Return a function that renders notices on a Spanish page and returns their texts."""

    async def render(notices):
        monkeypatch.setattr("vaiven.agents.agent.Agent.get_status_notices", lambda _: notices)
        lines = (await open_chat(browser=SPANISH_LOCALE)).page.locator(".status p")
        await expect(lines).to_have_count(len(notices))
        return await lines.all_text_contents()

    return render


async def test_every_code_has_spanish_and_keeps_a_files_name(render_notices):
    codes = collect_error_codes()
    assert {"unsupported_file", "model_timeout", "frames_sampled"} <= set(codes)
    lines = await render_notices([Notice(code, "notas: In English.") for code in codes])
    untranslated_codes = [
        code
        for code, line in zip(codes, lines, strict=True)
        if "English" in line or not line.startswith("notas: ")
    ]
    assert untranslated_codes == [], "add these to page/static/spanish.js"


def test_every_word_of_the_page_has_spanish():
    english, spanish = (
        set(re.findall(r"^  (\w+):", (STATIC_DIRECTORY / name).read_text("utf-8"), re.MULTILINE))
        for name in ("i18n.js", "spanish-strings.js")
    )
    assert "send" in english
    assert english == spanish


async def test_a_spanish_widget_loads_its_words_on_an_unlisted_site(
    start_server, create_profile, external_site
):
    site, browser_profile = await start_server(), await create_profile(**SPANISH_LOCALE)
    browser_profile.allow_errors("CORS", "net::ERR_FAILED", "403")
    external_site.set_home_page(build_widget_script(site))
    page = await browser_profile.open_tab(external_site.url)
    await page.get_by_role("button", name="Abrir el chat").click()
    await expect(page.locator(".problem")).to_contain_text("No se puede conectar con el chat.")


async def test_limits_pages_and_names_are_kept(render_notices):
    lines = await render_notices([Notice(code, english) for code, english, _ in DETAILED_NOTICES])
    assert lines == [spanish for *_, spanish in DETAILED_NOTICES]


async def test_server_messages_about_real_files_are_translated(open_chat):
    agent = 'input.max_attachments = 9\ninput.attachment_types = ["image", "document", "file"]'
    chat = await open_chat(agent, extra_toml="[limits]\nimage_mb = 0.25", browser=SPANISH_LOCALE)
    chat.who.allow_errors("status of 4")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("note.txt", TEXT_FILE[2])
        members.writestr("Broken.pdf", b"%PDF-1.4 and no more")
    name, media_type, photo = build_image_file()
    expected_labels = {
        TEXT_FILE: "1 KB · 1 línea",
        ("quote.csv", "text/csv", b'a,b\n1,2\n3,"4\n5,6\n'): (
            "Hay comillas sin cerrar desde la línea 3: revisa esas celdas."
        ),
        ("lost.txt", "text/plain", "One\ntw\ufffd".encode()): (
            "1 KB · 2 líneas · Caracteres dañados: 1, desde la línea 2."
        ),
        ("empty.txt", "text/plain", b""): "El archivo está vacío.",
        (name, media_type, photo + bytes(2**18)): "Supera el límite de 0,25 MB.",
        ("odd.bin", "application/octet-stream", bytes(range(256))): (
            "Este chat no admite ese formato. Admite: imagen, documento, archivo (zip)."
        ),
        ("two.zip", "application/zip", archive.getvalue()): (
            "1 KB · 2 archivos · Contiene 1 archivo sin leer: Broken.pdf."
        ),
    }
    await chat.attach_files(*expected_labels, button_name="Adjuntar archivos")
    await expect(chat.chips.locator("small")).to_contain_text(list(expected_labels.values()))
