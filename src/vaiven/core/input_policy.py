"""An agent's input policy: the single source of accepted formats and limits for all surfaces."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from vaiven.core.errors import Refused
from vaiven.core.formats import FILE_TYPES, FORMATS, UNKNOWN, FileType, Format
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.input_output import InputSettings
from vaiven.core.settings.server import LimitSettings

Purpose = Literal["attachment", "voice"]

_CONVERTIBLE_TYPES: tuple[FileType, ...] = ("image", "audio")


def supports_format(capabilities: ModelCapabilities, file_format: Format) -> bool:
    """Return whether a model accepts `file_format`, natively or after conversion."""
    if file_format.name in capabilities.formats:
        return True
    return file_format.type in _CONVERTIBLE_TYPES and any(
        FORMATS[name].type == file_format.type for name in capabilities.formats
    )


def list_models_without_type(
    models: Mapping[str, ModelCapabilities], file_type: FileType
) -> list[str]:
    """Return the models that are known to accept no format of `file_type`."""
    return [
        name
        for name, capabilities in models.items()
        if not capabilities.formats_unknown
        and not any(
            FORMATS[known_format].type == file_type for known_format in capabilities.formats
        )
    ]


@dataclass(frozen=True, slots=True)
class InputPolicy:
    input: InputSettings
    limits: LimitSettings
    formats: frozenset[Format]
    """The formats that may be attached."""
    conflicts: Mapping[str, str]
    """Maps each input setting that the models cannot satisfy to the reason."""
    formats_unknown: bool = False
    """`formats` depends on a model whose server has not answered yet."""

    @property
    def types(self) -> list[FileType]:
        accepted_types = {known_format.type for known_format in self.formats}
        return [file_type for file_type in FILE_TYPES if file_type in accepted_types]

    @property
    def max_upload_bytes(self) -> int:
        max_recording_bytes = self.limits.get_max_bytes("audio") if self.input.voice != "off" else 0
        return max([max_recording_bytes, *map(self.limits.get_max_bytes, self.types)])

    def check_uploads(self) -> None:
        if not self.formats and self.input.voice == "off":
            self._require_known_formats()
            raise Refused("attachments_off", "This agent takes no attachments or recordings.")

    def check_file(
        self, name: str, file_format: Format, size: int, purpose: Purpose | None
    ) -> Purpose:
        """Validate a file and return its purpose, which is inferred if `purpose` is None."""
        if purpose is None:
            only_as_voice = file_format.type == "audio" and file_format not in self.formats
            purpose = "voice" if only_as_voice and self.input.voice != "off" else "attachment"
        if purpose == "voice":
            self._check_recording(name, file_format)
        else:
            self._check_attachment(name, file_format)
        file_type = "audio" if purpose == "voice" else file_format.type
        if size > (limit := self.limits.get_max_bytes(file_type)):
            message = (
                f"{name} is larger than {limit / 2**20:g} MB, the limit for {file_type} files."
            )
            raise Refused("file_too_large", message)
        return purpose

    def check_message(self, text: str, attachments: Sequence[object], has_voice: bool) -> None:
        if not (text.strip() or attachments or has_voice):
            raise Refused("empty_message", "A message needs text, a file or a recording.")
        if len(text) > (limit := self.limits.text_characters):
            raise Refused("text_too_long", f"The text is longer than {limit:,} characters.")
        if len(attachments) > (max_count := self.input.max_attachments):
            message = f"A message takes at most {max_count} attachment{'s' * (max_count > 1)}."
            raise Refused("too_many_files", message)

    def _check_recording(self, name: str, file_format: Format) -> None:
        if self.input.voice == "off":
            raise Refused("voice_off", "This agent takes no recordings.")
        if file_format.type not in ("audio", "video"):
            raise Refused("unsupported_file", f"{name} is not a recording.")

    def _require_known_formats(self) -> None:
        if self.formats_unknown:
            raise Refused("model_unavailable", "The model is not available right now.", 5)

    def _check_attachment(self, name: str, file_format: Format) -> None:
        if file_format not in self.formats:
            self._require_known_formats()
        if not self.formats:
            raise Refused("attachments_off", "This agent takes no attachments.")
        if file_format not in self.formats:
            description = (
                "of an unknown format"
                if file_format == UNKNOWN
                else f"{file_format.type} ({file_format.name})"
            )
            message = (
                f"{name} is {description}; this agent accepts "
                f"{self._describe_accepted_types(file_format.type)}."
            )
            raise Refused("unsupported_file", message)

    def _describe_accepted_types(self, file_type: FileType) -> str:
        """List the accepted types, and the accepted formats of `file_type`."""
        names = ", ".join(
            sorted(
                known_format.name for known_format in self.formats if known_format.type == file_type
            )
        )
        return ", ".join(
            f"{accepted_type} ({names})" if accepted_type == file_type else accepted_type
            for accepted_type in self.types
        )


def build_input_policy(
    settings: InputSettings,
    limits: LimitSettings,
    models: Mapping[str, ModelCapabilities],
    readable_formats: Collection[Format],
    tools_accept_files: bool,
) -> InputPolicy:
    """Build the policy. `models` must contain every model that receives the user's messages."""
    native_formats = {
        known_format
        for known_format in FORMATS.values()
        if models
        and all(supports_format(capabilities, known_format) for capabilities in models.values())
    }
    if tools_accept_files:
        native_formats |= {
            known_format for known_format in FORMATS.values() if known_format.type == "file"
        }
    formats_by_mode = {
        "off": set(),
        "llm": native_formats,
        "system": set(readable_formats),
        "auto": {*native_formats, *readable_formats},
    }
    formats = frozenset(
        known_format
        for known_format in formats_by_mode[settings.attachments]
        if known_format.type in settings.attachment_types
    )

    conflicts = {}
    if settings.voice == "audio_message" and (
        models_without_audio := list_models_without_type(models, "audio")
    ):
        conflicts["voice"] = (
            '"audio_message" needs every model to accept audio, and '
            f"{_format_model_names(models_without_audio)} does not; "
            'write "speech_to_text", or add "audio" to the model\'s accepts'
        )
    is_llm = settings.attachments == "llm" and bool(settings.attachment_types)
    known_models = {name: model for name, model in models.items() if not model.formats_unknown}
    formats_unknown = is_llm and len(known_models) < len(models)
    is_possible = formats_unknown and any(
        not list_models_without_type(known_models, file_type)
        for file_type in settings.attachment_types
    )
    if is_llm and not (formats or is_possible):
        unsupported_models = {
            name
            for file_type in settings.attachment_types
            for name in list_models_without_type(models, file_type)
        }
        conflicts["attachments"] = (
            '"llm" needs a type of file that every model accepts, and '
            f"{_format_model_names(sorted(unsupported_models))} "
            'leaves none; write "auto", or set the model\'s accepts'
        )
    return InputPolicy(settings, limits, formats, conflicts, formats_unknown)


def _format_model_names(models: Sequence[str]) -> str:
    return " or ".join(f'model "{name}"' for name in models) or "the agent"
