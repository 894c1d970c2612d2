import json

import pytest

from tests.support.requirements import require_corpus
from vaiven.core.errors import Refused
from vaiven.readers import detect_format, extract_file
from vaiven.workers import WorkerPool

pytestmark = pytest.mark.real_model

CORPUS = require_corpus("documents")
MANIFEST = json.loads((CORPUS / "manifest.json").read_text(encoding="utf-8"))
BINARY_FILES = [
    entry["file"]
    for entry in MANIFEST
    if not entry.get("error") and not entry["file"].endswith(("csv", "html", "eml"))
]


@pytest.fixture(scope="module")
async def pool():
    pool = WorkerPool(1, memory_mb=1500, niceness=0)
    yield pool
    await pool.close()


@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["file"])
async def test_a_file_gives_what_the_manifest_expects(pool, entry):
    steps = []
    services = {"progress": lambda done, total: steps.append(done)}
    name = entry["file"]
    extraction_coroutine = pool.run(
        extract_file, CORPUS / name, name, False, timeout_seconds=300, services=services
    )
    if entry.get("error"):
        with pytest.raises(Refused) as raised:
            await extraction_coroutine
        assert (raised.value.code, steps) == ("password_protected", [])
        return
    text = " ".join((await extraction_coroutine).text.lower().split())
    assert [phrase for phrase in entry["contains"] if phrase.lower() not in text] == []
    assert [phrase for phrase in entry.get("lacks", ()) if phrase.lower() in text] == []
    if name.endswith((".pdf", ".tif", ".zip")):
        assert steps[0] == 0


@pytest.mark.parametrize("name", BINARY_FILES)
def test_the_format_is_detected_from_content(name):
    assert name[name.rindex(".") :] in detect_format(CORPUS / name, "wrong.txt").extensions


@pytest.mark.parametrize("fraction", [0.1, 0.6])
@pytest.mark.parametrize("name", BINARY_FILES)
def test_a_truncated_file_is_refused_as_damaged(get_refusal_code, name, fraction):
    data = (CORPUS / name).read_bytes()
    assert get_refusal_code(name, data[: int(len(data) * fraction)]) == "damaged_file"


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("various.doc", "Page header or footer: This is the header text."),
        ("various.doc", "Text box: Here is a text box"),
        ("various.rtf", "This is the footer text."),
        ("tracked-changes.docx", "The quick brown fox jumped over"),
        ("tracked-changes.docx", r"\frac{3}{4}"),
        ("tracked-changes.odt", "[Comment: Tika is part of the Lucene project.]"),
        ("notes.odp", "\n[Slide 2]\n\n## Second slide title"),
        ("filled-form.pdf", "- aCheckBox: checked\n- aComboBox: comboItemB"),
        ("three-columns.pdf", "[Page 8]\n[Picture, not read]\n"),
    ],
)
def test_what_the_parsers_leave_out_is_added(name, phrase):
    assert phrase in extract_file(CORPUS / name, name, False).text
