"""Loads Piper voices from their publisher's repository or a directory. All functions block."""

import json
import re
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vaiven import hub
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.settings.base import suggest_correction
from vaiven.speech.base import Voice, get_primary_subtag
from vaiven.workers import notify_service

REPOSITORY = "rhasspy/piper-voices"
DEFAULT_VOICE = Voice("en_US-ljspeech-medium", "en-US", "the default; public domain")

_VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_MISSING_EXTRA_HINT = (
    "needs the `voices` extra (piper-tts, GPL): "
    "uv sync --extra voices, or uv tool install -p 3.14 '.[voices]'"
)


def has_piper() -> bool:
    return find_spec("piper_tts") is not None


def list_voices(voice_directory: Path | None) -> list[Voice]:
    if voice_directory:
        names = sorted(path.stem for path in voice_directory.glob("*.onnx"))
        return [_parse_voice_config(name, _load_config(voice_directory, name)) for name in names]
    catalog = json.loads(hub.download_file(REPOSITORY, "voices.json").read_bytes())
    other_names = sorted(catalog.keys() - {DEFAULT_VOICE.name})
    return [DEFAULT_VOICE, *(_parse_catalog_entry(name, catalog[name]) for name in other_names)]


def validate_voice(voice_directory: Path | None, name: str) -> Voice:
    config = None
    match = _VOICE_NAME.fullmatch(name)
    if voice_directory is None and match and (match[2] == "en" or has_piper()):
        # A cached voice is validated without the catalog or the network.
        with suppress(ServiceError):
            config = _load_config(None, name)
    if config is None:
        _require_known_voice(voice_directory, name)
    if not has_piper() and voice_directory is None and not name.startswith("en_"):
        raise SettingsError(f'the voice "{name}" {_MISSING_EXTRA_HINT}')
    config = config or _load_config(voice_directory, name)
    if not has_piper() and not supports_built_in_phonemes(config):
        raise SettingsError(f'the voice "{name}" {_MISSING_EXTRA_HINT}')
    return _parse_voice_config(name, config)


def fetch_voice(voice_directory: Path | None, name: str) -> tuple[Path, Path]:
    """Return the paths of the voice's model and configuration, downloading them if needed."""
    return _fetch_file(voice_directory, name, ".onnx"), _fetch_file(
        voice_directory, name, ".onnx.json"
    )


def supports_built_in_phonemes(config: dict[str, Any]) -> bool:
    phoneme_source = config.get("phoneme_type", "espeak"), config.get("espeak", {}).get("voice")
    return phoneme_source == ("espeak", "en")


def _require_known_voice(voice_directory: Path | None, name: str) -> None:
    if voice_directory:
        names = sorted(path.stem for path in voice_directory.glob("*.onnx"))
    else:
        names = [voice.name for voice in list_voices(None)]
    if name not in names:
        hint = suggest_correction(name, names)
        if len(hint) > 200:
            hint = "`vaiven voices` lists them"
        raise SettingsError(f'there is no local voice "{name}"; {hint}')


def _fetch_file(voice_directory: Path | None, name: str, suffix: str) -> Path:
    if voice_directory:
        return voice_directory / f"{name}{suffix}"
    if not (match := _VOICE_NAME.fullmatch(name)):
        raise SettingsError(f'there is no local voice "{name}"')
    path = "/".join([match[2], match[1], match[3], match[4], f"{name}{suffix}"])
    return hub.download_file(REPOSITORY, path, partial(notify_service, "progress"))


def _load_config(voice_directory: Path | None, name: str) -> dict[str, Any]:
    path = _fetch_file(voice_directory, name, ".onnx.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise SettingsError(f'the voice "{name}" needs its configuration in {path}') from error


def _parse_voice_config(name: str, config: dict[str, Any]) -> Voice:
    language_code = config.get("language", {}).get("code") or config.get("espeak", {}).get("voice")
    note = "" if supports_built_in_phonemes(config) else "uses the voices extra"
    return Voice(name, language_code and language_code.replace("_", "-"), note)


def _parse_catalog_entry(name: str, entry: dict[str, Any]) -> Voice:
    language = entry["language"]
    megabytes = sum(file["size_bytes"] for file in entry["files"].values()) / 2**20
    note = f"{language['name_english']} ({language['country_english']}), {megabytes:.0f} MB"
    if not has_piper():
        note += f"; {'may need' if get_primary_subtag(name) == 'en' else 'needs'} the voices extra"
    return Voice(name, language["code"].replace("_", "-"), note)
