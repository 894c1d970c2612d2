"""The dependencies that the components of a running engine share."""

from dataclasses import dataclass, field

from vaiven.agents.agent import Agent
from vaiven.agents.registry import AgentRegistry
from vaiven.attachments.extraction import ExtractionService
from vaiven.attachments.resolver import AttachmentResolver
from vaiven.attachments.storage import FileStorage
from vaiven.core.records import FileRecord
from vaiven.store import files
from vaiven.store.store import Store
from vaiven.tasks import BackgroundTasks


@dataclass
class Services:
    store: Store
    file_storage: FileStorage
    extraction: ExtractionService
    registry: AgentRegistry
    """Replaced when the settings change."""
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)
    """Replies, tool calls and speech: the tasks that a shutdown waits for."""
    draining: bool = False
    """New turns are rejected."""
    closing: bool = False
    """Event streams are ending."""

    def create_attachment_resolver(self, agent: Agent) -> AttachmentResolver:
        return AttachmentResolver(
            self.file_storage,
            self.extraction,
            agent.file_processor,
            agent.speech,
            agent.extraction_config,
        )

    async def discard_upload(self, file: FileRecord) -> None:
        """Delete an upload, unless a message references it."""
        if await self.store.database.write(files.delete_unsent_file, file):
            self.extraction.cancel_extractions(file.conversation, file.id)
            await self.store.blobs.delete_blobs(file.conversation, file.id)
