"""`vaiven voices`."""

import asyncio
from pathlib import Path

import click

from vaiven.core.errors import SettingsError
from vaiven.core.settings.base import suggest_correction
from vaiven.speech import SpeechServices, Voice
from vaiven.surfaces.cli.settings import resolve_settings


def print_voices(config_path: Path | None, service: str) -> None:
    models = resolve_settings(config_path).models
    if service != "local" and service not in models:
        raise SettingsError(
            f'there is no service "{service}"; {suggest_correction(service, ["local", *models])}'
        )
    voices = asyncio.run(_list_voices(SpeechServices(models), service))
    width = max((len(voice.name) for voice in voices), default=0)
    for voice in voices:
        click.echo(f"{voice.name:{width}}  {voice.language or '':6}  {voice.note}".rstrip())
    if not voices:
        click.echo(f"This service lists no voices. Name them in models.{service}.voices.", err=True)


async def _list_voices(speech: SpeechServices, service: str) -> list[Voice]:
    try:
        return await speech.get_tts(service).list_voices()
    finally:
        await speech.close()
