"""Records which agent has each name, so that a new agent never inherits a removed one's data.

Removing an agent changes none of its rows. When its name returns with other settings, its keys and
conversations move to an archive: an agent name that no settings file can contain.
"""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256

from sqlalchemy import Connection, delete, func, select, union, update

from vaiven.core.records import ARCHIVE_SEPARATOR
from vaiven.core.settings.agents import AgentSettings
from vaiven.store.database import upsert
from vaiven.store.inbox import chats
from vaiven.store.outbox import deliveries
from vaiven.store.tables import agents, conversations, keys

logger = logging.getLogger(__name__)


def synchronize_agents(
    connection: Connection, agent_settings: Mapping[str, AgentSettings], now: float
) -> None:
    """Register the `configured` agents, and mark all others as removed."""
    for name in sorted(agent_settings):
        register_agent(connection, name, agent_settings[name], now)
    is_removed = (agents.c.name.not_in(list(agent_settings)), agents.c.removed_at.is_(None))
    connection.execute(update(agents).where(*is_removed).values(removed_at=now))


def register_agent(connection: Connection, name: str, settings: AgentSettings, now: float) -> None:
    """Register the agent `name`. If `settings` match a removed agent's, it keeps that data."""
    serialized = settings.model_dump_json(exclude_defaults=True, fallback=_get_qualified_name)
    fingerprint = sha256(serialized.encode()).hexdigest()
    values = {"fingerprint": fingerprint, "removed_at": None}
    has_other_settings = agents.c.fingerprint.is_distinct_from(fingerprint)
    replace_removed = update(agents).where(
        agents.c.name == name, agents.c.removed_at.is_not(None), has_other_settings
    )
    if connection.execute(replace_removed.values(values)).rowcount:
        _archive_agent(connection, name, now)
    query = upsert(connection, agents).values(name=name, **values)
    # An unchanged row is not rewritten, so that a server can start on a full disk.
    is_changed = agents.c.removed_at.is_not(None) | has_other_settings
    connection.execute(
        query.on_conflict_do_update(index_elements=["name"], set_=values, where=is_changed)
    )


def clear_removed_fingerprint(connection: Connection, name: str) -> None:
    """Make the next agent called `name` a new one, whatever its settings."""
    query = update(agents).where(agents.c.name == name, agents.c.removed_at.is_not(None))
    connection.execute(query.values(fingerprint=None))


def list_archives(connection: Connection, name: str | None = None) -> list[str]:
    prefix = f"{name}{ARCHIVE_SEPARATOR}"
    queries = (
        select(table.c.agent).where(
            table.c.agent.contains(ARCHIVE_SEPARATOR)
            if name is None
            else func.substr(table.c.agent, 1, len(prefix)) == prefix
        )
        for table in (conversations, keys)
    )
    return sorted(connection.scalars(union(*queries)))


def move_agent_data(connection: Connection, source: str, target: str) -> tuple[int, int]:
    """Reassign conversations and keys to the agent `target`, and return the count of each."""
    conversation_count, key_count = (
        connection.execute(update(table).filter_by(agent=source).values(agent=target)).rowcount
        for table in (conversations, keys)
    )
    return conversation_count, key_count


def _archive_agent(connection: Connection, name: str, now: float) -> None:
    # The new agent's channels must neither continue these conversations nor receive their replies.
    conversation_ids = select(conversations.c.id).where(conversations.c.agent == name)
    for table in (chats, deliveries):
        connection.execute(delete(table).where(table.c.conversation.in_(conversation_ids)))
    connection.execute(update(conversations).filter_by(agent=name).values(channel=None))
    archive = f"{name}{ARCHIVE_SEPARATOR}{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%S}"
    if any(moved_counts := move_agent_data(connection, name, archive)):
        logger.warning(
            "Agent %s reuses a removed agent's name, so that agent's %d conversations and %d keys "
            "were archived. If it is the same agent, run `vaiven archives restore %s`.",
            name,
            *moved_counts,
            archive,
        )


def _get_qualified_name(code: object) -> str:
    """Settings built in Python may hold a callable, whose `repr` differs in each process."""
    return getattr(code, "__qualname__", type(code).__qualname__)
