"""Localizes the notices that are sent to users of messaging apps."""

import tomllib
from functools import cache
from importlib.resources import files

from vaiven.core.parts import Notice
from vaiven.engine.conversation import Conversation
from vaiven.speech.base import get_primary_subtag
from vaiven.speech.voice_selection import VoiceSelector

_MIN_DETECTION_BYTES = 15
_PHRASE_KEY_BY_CODE = {
    "unsupported_file": "unsupported",
    "attachments_off": "unsupported",
    "file_too_large": "too_large",
    "file_too_complex": "too_large",
    "text_too_long": "too_large",
    "damaged_file": "unreadable",
    "password_protected": "unreadable",
    "empty_file": "unreadable",
    "file_rejected": "unreadable",
    "asr_failed": "unreadable",
    "transcription_failed": "unreadable",
    "description_failed": "partly_read",
    "first_frame_only": "partly_read",
    "frames_sampled": "partly_read",
    "members_not_read": "partly_read",
    "page_damaged": "partly_read",
    "pictures_not_read": "partly_read",
    "video_not_understood": "partly_read",
    "read_failed": "unreadable",
    "file_not_sent": "unreadable",
    "no_audio": "no_speech",
    "file_shortened": "shortened",
    "text_shortened": "shortened",
    "history_shortened": "shortened",
    "reply_truncated": "cut_short",
    "reply_filtered": "cut_short",
    "message_too_late": "too_late",
    "no_voice": "not_spoken",
    "speech_failed": "not_spoken",
    "rate_limited": "failed",
}


@cache
def load_translations() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "phrases.toml").read_text(encoding="utf-8"))


async def localize_notice(
    notice: Notice, conversation: Conversation, app_language: str | None, latest_text: str = ""
) -> str:
    """Translate `notice`. In English, or with no translation, use its more specific `message`."""
    language = await _select_language(conversation, app_language, latest_text)
    phrase = (
        load_translations()
        .get(language, load_translations()["en"])
        .get(_PHRASE_KEY_BY_CODE.get(notice.code, notice.code))
    )
    if language == "en" or language not in load_translations():
        return notice.message or phrase or ""
    return phrase or notice.message


async def _select_language(
    conversation: Conversation, app_language: str | None, latest_text: str
) -> str:
    """Return the agent's language, else that of the user's messages, else `app_language`."""
    if (setting := conversation.agent.settings.output.language) != "auto":
        return get_primary_subtag(setting)
    recent_messages = (await conversation.messages(limit=8)).messages
    lines = "\n".join(
        [*(message.text for message in recent_messages if message.role == "user"), latest_text]
    ).splitlines()
    user_text = " ".join(line for line in lines if not line.startswith(("[", ">", "/"))).strip()[
        -500:
    ]
    if len(user_text.encode()) >= _MIN_DETECTION_BYTES:
        choice = await VoiceSelector(
            "en", "en", {language: language for language in load_translations()}
        ).select_voice(user_text)
        if choice.voice and (choice.is_confident or not app_language):
            return choice.voice
    return get_primary_subtag(app_language or "en")
