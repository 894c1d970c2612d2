"""The engine: everything except the surfaces. It runs without a server."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from vaiven.agents.agent import Agent
from vaiven.agents.registry import AgentRegistry, prefix_settings_errors
from vaiven.attachments.extraction import ExtractionService
from vaiven.attachments.processor import FileProcessor
from vaiven.attachments.storage import FileStorage, sanitize_file_name
from vaiven.core.errors import Refused, SettingsError, StorageUnavailable
from vaiven.core.parts import sanitize_text
from vaiven.core.quotas import Quota
from vaiven.core.records import ConversationRecord, build_owner, generate_id
from vaiven.core.settings.root import Settings
from vaiven.core.turns import ConversationState
from vaiven.engine import maintenance
from vaiven.engine.admission import sanitize_variables
from vaiven.engine.api_keys import ApiKeys
from vaiven.engine.conversation import Conversation
from vaiven.engine.credentials import Credentials
from vaiven.engine.delivery import supervisor
from vaiven.engine.delivery.inbox import Inbox
from vaiven.engine.delivery.outbox import Outbox
from vaiven.engine.rate_limiter import RateLimiter
from vaiven.engine.reasoning_modes import restore_reasoning_modes
from vaiven.engine.runner import Runner
from vaiven.engine.search import ConversationSearch
from vaiven.engine.services import Services
from vaiven.environment import read_secret
from vaiven.settings_file import DEFAULT_DATA_DIRECTORY, load_settings, prefix_errors_with_path
from vaiven.speech import Transcript
from vaiven.store import agents, conversations, leases
from vaiven.store.database import Connection
from vaiven.store.quotas import charge_quotas
from vaiven.store.store import Store
from vaiven.store.token_generations import revoke_user_tokens
from vaiven.tasks import BackgroundTasks

_CLOSE_DELAY_SECONDS = 600


class Engine:
    """Use it as `async with Engine("vaiven.toml") as engine`."""

    _services: Services
    _runner: Runner
    credentials: Credentials
    api_keys: ApiKeys
    limiter: RateLimiter
    search: ConversationSearch

    def __init__(
        self,
        settings: Settings | str | Path,
        data: str | Path = DEFAULT_DATA_DIRECTORY,
        *,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings_path = None if isinstance(settings, Settings) else Path(settings)
        self.settings = (
            settings if isinstance(settings, Settings) else load_settings(Path(settings))
        )
        self.data = Path(data).absolute()
        self.background_tasks = BackgroundTasks()
        """Background loops, cancelled when the engine closes."""
        self.started = False
        self.clock = clock
        self._start_lock = asyncio.Lock()
        self._file_processor = FileProcessor()
        self._closers: set[Callable[[], Awaitable[None]]] = {self._file_processor.close}

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> None:
        """Open the store and recover the turns that a crash interrupted. Idempotent."""
        async with self._start_lock:
            if self.started:
                return
            try:
                registry = await self._build_registry(self.settings, None)
                store = await asyncio.to_thread(Store, self.settings.storage, self.data, self.clock)
            except BaseException:
                await self._close_services()
                raise
            file_storage = FileStorage(store)
            extraction = ExtractionService(store, file_storage, self._file_processor)
            self._services = Services(store, file_storage, extraction, registry)
            self._runner = Runner(self._services)
            self.api_keys, self.limiter = ApiKeys(store), RateLimiter(self._services)
            self.search = ConversationSearch(store.database)
            self.started = True
            self.credentials = await Credentials.open(store)
            await self._synchronize_agents(self.settings)
            await restore_reasoning_modes(self._services, registry)
            await registry.start(self.background_tasks)
            self.background_tasks.start(store.bus.run())
            if store.database.is_shared:
                await maintenance.renew_lease(store)
                self.background_tasks.start(maintenance.run_heartbeat_loop(self._services))
                self.background_tasks.start(maintenance.poll_commits(store))
            else:
                await maintenance.recover_conversations(store)
            self.background_tasks.start(maintenance.run_sweep_loop(self._services))

    async def drain(self) -> None:
        """Reject new turns, wait up to `drain_seconds` for running ones, then end event streams."""
        if self.started and not self._services.closing:
            self._services.draining = True
            await self._services.tasks.drain(self.settings.server.drain_seconds)
            self._services.closing = True
            self._services.store.bus.request_resync()

    async def close(self) -> None:
        """Drain and release all resources. The next engine on this data resumes open turns."""
        if not self.started:
            return
        try:
            await self.drain()
        finally:
            self.started, self._runner.stopped = False, True
            store = self._services.store
            await self.background_tasks.cancel()
            await self._services.tasks.cancel()
            await self._services.extraction.close()
            await self._close_services()
            with suppress(Refused):
                await store.database.write(leases.release_leases, store.node, store.clock())
            await asyncio.to_thread(store.close)

    async def reconfigure(self, settings: Settings) -> None:
        """Apply `settings`, or raise `SettingsError` and keep the current ones."""
        if settings.storage != self.settings.storage:
            raise SettingsError("storage: a change here needs a restart")
        previous_registry = self._services.registry
        registry = await self._build_registry(settings, previous_registry)
        try:
            await self._synchronize_agents(settings)
        except StorageUnavailable:
            if settings.agents.keys() != self.settings.agents.keys():
                raise SettingsError("agents: adding or removing one needs the database") from None
        await restore_reasoning_modes(self._services, registry)
        await registry.start(self.background_tasks)
        self.settings, self._services.registry = settings, registry
        self.background_tasks.start(
            self._close_after_delay(previous_registry.get_closers() - registry.get_closers())
        )

    async def check_ready(self) -> None:
        """Raise `Refused` if the engine is draining or its storage is not writable."""
        if self._services.draining:
            raise Refused("overloaded", "The server is shutting down.", retry_after=1)
        await self._services.store.check_writable()

    def get_queue_sizes(self) -> dict[str, int]:
        """Count the work in progress on this server, by metric label."""
        return {
            "conversations": len(self._runner),
            "reads": len(self._services.extraction.running_extractions),
            "streams": self._services.store.bus.subscriber_count,
            "queries": self._services.store.database.pending_count,
        }

    @property
    def registry(self) -> AgentRegistry:
        """The agents, models and speech services of the current settings."""
        return self._services.registry

    def get_agent(self, name: str) -> Agent:
        return self._services.registry.get_agent(name)

    async def create_conversation(
        self,
        agent: str,
        *,
        user: str | None = None,
        variables: Mapping[str, str] | None = None,
        owner: str = "",
        source: str = "api",
        quotas: Sequence[Quota] = (),
        defer_insert: bool = False,
    ) -> Conversation:
        """Create a conversation. `user` is an identity that you have verified; tools receive it.

        `defer_insert` saves a transaction by storing it with its first message, which must have no
        files.
        """
        now = self.clock()
        record = ConversationRecord(
            id=generate_id(),
            agent=self.get_agent(agent).name,
            owner=build_owner(user) if user else owner,
            source=source,
            own_variables=sanitize_variables(variables),
            token_variables={},
            title="",
            state=ConversationState(),
            version=0,
            last_event=0,
            draft=0,
            node=None,
            created_at=now,
            updated_at=now,
        )

        def insert_conversation(connection: Connection) -> None:
            charge_quotas(connection, quotas, now)
            conversations.insert_conversation(connection, record)

        if not defer_insert:
            await self._services.store.database.write(insert_conversation)
        return Conversation(self._services, self._runner, record, is_unsaved=defer_insert)

    async def conversation(
        self, conversation_id: str, *, agent: str | None = None, owner: str | None = None
    ) -> Conversation:
        """Load a conversation. One with a different `agent` or `owner` is reported as not found."""
        read = self._services.store.database.read
        record = (
            await read(conversations.find_conversation, conversation_id)
            if conversation_id.isalnum()
            else None
        )
        if record is None or agent not in (None, record.agent) or owner not in (None, record.owner):
            raise conversations.build_not_found_error()
        return Conversation(self._services, self._runner, record)

    async def conversations(
        self,
        agent: str,
        *,
        owner: str | None = None,
        before: float | None = None,
        limit: int = 50,
    ) -> list[ConversationRecord]:
        """List the conversations of `agent`, most recently active first."""
        return await self._services.store.database.scan(
            conversations.list_recent_conversations, agent, owner, before, limit
        )

    async def delete_user(self, agent: str, user: str) -> int:
        """Revoke the tokens of `user` for `agent`, delete their conversations, return the count."""
        database, owner, deleted_count = self._services.store.database, build_owner(user), 0
        await database.write(revoke_user_tokens, agent, owner)
        for name in (agent, *await database.scan(agents.list_archives, agent)):
            while records := await self.conversations(name, owner=owner):
                for record in records:
                    await Conversation(self._services, self._runner, record).delete()
                deleted_count += len(records)
        return deleted_count

    async def release_agent_name(self, name: str) -> None:
        """Make the next agent called `name` a new one, which inherits no removed agent's data."""
        write = self._services.store.database.write
        await write(agents.clear_removed_fingerprint, sanitize_text(name))

    async def transcribe_recording(
        self,
        agent: Agent,
        source: BinaryIO,
        name: str,
        language: str | None,
        vocabulary: Sequence[str],
    ) -> Transcript:
        """Transcribe a recording outside any conversation, without storing it."""
        name, input_settings = sanitize_file_name(name), agent.settings.input
        recording = await self._services.file_storage.write_scratch_file(source)
        try:
            file_format = await agent.file_processor.identify_format(recording.path, name)
            (await agent.get_input_policy()).check_file(name, file_format, recording.size, "voice")
            return await agent.extraction_config.asr.transcribe(
                recording.path,
                languages=[language] if language else input_settings.asr_languages,
                vocabulary=[*input_settings.vocabulary, *vocabulary],
            )
        finally:
            recording.path.unlink(missing_ok=True)

    def get_inbox(self, channel: str) -> Inbox:
        """`channel` is `AGENT/KIND`, such as `support/telegram`."""
        return Inbox(self._services.store, channel)

    def get_outbox(self, channel: str) -> Outbox:
        return Outbox(self._services.store, channel)

    async def supervise_channels(self, kind: str, run_channel: supervisor.ChannelRunner) -> None:
        await supervisor.supervise_channels(
            self._services, self.background_tasks, kind, run_channel
        )

    async def _synchronize_agents(self, settings: Settings) -> None:
        database = self._services.store.database
        await database.write(agents.synchronize_agents, settings.agents, self.clock())

    async def _build_registry(
        self, settings: Settings, previous: AgentRegistry | None
    ) -> AgentRegistry:
        base_directory = self.settings_path.absolute().parent if self.settings_path else Path.cwd()
        with prefix_errors_with_path(self.settings_path):
            with prefix_settings_errors("server.metrics_token_env"):
                if settings.server.metrics_token_env:
                    read_secret(settings.server.metrics_token_env)
            registry = AgentRegistry(settings, base_directory, self._file_processor, previous)
            self._closers |= registry.get_closers()
            await registry.validate_agents()
        return registry

    async def _close_after_delay(self, closers: set[Callable[[], Awaitable[None]]]) -> None:
        await asyncio.sleep(_CLOSE_DELAY_SECONDS)  # Running replies still use them.
        self._closers -= closers
        await asyncio.gather(*(close() for close in closers))

    async def _close_services(self) -> None:
        await asyncio.gather(*(close() for close in self._closers))
