"""`vaiven read`."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import click

from vaiven.attachments.processor import ExtractionConfig, FileProcessor
from vaiven.core.errors import Refused, ServiceError
from vaiven.environment import count_usable_cores
from vaiven.models import open_model
from vaiven.readers import Reading
from vaiven.speech import SpeechServices
from vaiven.surfaces.cli.settings import resolve_agent_name, resolve_settings
from vaiven.surfaces.cli.terminal import strip_control_characters


def run_read(
    config_path: Path | None, agent: str | None, files: Sequence[str], as_json: bool
) -> bool:
    """Print the text extracted from `files`. Return False if any file failed."""
    return asyncio.run(_extract_files(config_path, agent, files, as_json))


async def _extract_files(
    config_path: Path | None, agent: str | None, files: Sequence[str], as_json: bool
) -> bool:
    settings = resolve_settings(config_path)
    input_settings = settings.agents[resolve_agent_name(settings, agent)].input
    async with AsyncExitStack() as stack:
        file_processor = FileProcessor(count_usable_cores())
        speech = SpeechServices(settings.models)
        vision_model = None
        stack.push_async_callback(speech.close)
        stack.push_async_callback(file_processor.close)
        if input_settings.vision_model:
            vision_model = open_model(
                input_settings.vision_model, settings.models[input_settings.vision_model]
            )
            stack.push_async_callback(vision_model.close)
        extraction_config = ExtractionConfig(
            input_settings, speech.get_asr(input_settings.asr), vision_model, ""
        )
        extraction_tasks = [
            asyncio.create_task(_extract_file(file_processor, extraction_config, Path(file)))
            for file in files
        ]
        all_succeeded = True
        for file in files:
            result = await extraction_tasks.pop(0)
            all_succeeded &= isinstance(result, Reading)
            if as_json:
                _print_json(file, result)
            else:
                _print_text(file, result, len(files) > 1)
        return all_succeeded


async def _extract_file(
    file_processor: FileProcessor, extraction_config: ExtractionConfig, path: Path
) -> Reading | str:
    try:
        path.open("rb").close()
        return (
            await file_processor.extract_text(
                path.absolute(), path.name, extraction_config, lambda *_: None
            )
        )[0]
    except OSError as error:
        return str(error.strerror)
    except (Refused, ServiceError) as error:
        return str(error)


def _print_json(file: str, result: Reading | str) -> None:
    line: dict[str, object] = {"file": click.format_filename(file)}
    if isinstance(result, str):
        line["error"] = result
    else:
        line["text"] = result.text
        if result.notices:
            line["notices"] = [notice.message for notice in result.notices]
    click.echo(json.dumps(line, ensure_ascii=False).encode())


def _print_text(file: str, result: Reading | str, with_name: bool) -> None:
    name = click.format_filename(file)
    if isinstance(result, str):
        click.echo(f"{name}: {result}", err=True)
        return
    text = strip_control_characters(result.text) if sys.stdout.isatty() else result.text
    click.echo((f"==> {name} <==\n{text}\n" if with_name else text).encode())
    for notice in result.notices:
        click.echo(f"{name}: {notice.message}", err=True)
