"""The inputs of one attempt at a turn. A tool receives this, and no `ReplyWriter`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vaiven.attachments.resolver import AttachmentResolver
from vaiven.core.events import build_reply_id
from vaiven.core.records import ConversationRecord
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.server import LimitSettings
from vaiven.prompts.history import History


@dataclass(frozen=True, slots=True)
class AttemptContext:
    conversation: ConversationRecord
    turn: int
    number: int
    settings: AgentSettings
    limits: LimitSettings
    history: History
    attachments: AttachmentResolver
    clock: Callable[[], float]

    @property
    def reply_id(self) -> str:
        return build_reply_id(self.conversation.id, self.turn, self.number)

    @property
    def identity(self) -> dict[str, Any]:
        """The user's identity, as template values."""
        return {"user": self.conversation.user, "variables": self.conversation.variables}
