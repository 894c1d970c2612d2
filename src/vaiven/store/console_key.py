"""The console token: an API key with no agent, which every other API therefore rejects."""

from sqlalchemy import Connection, update

from vaiven.store import keys, tables
from vaiven.store.database import upsert


def create_first_token(connection: Connection, now: float) -> str | None:
    """Create the first token, or return None if one was ever issued, on any server."""
    claim_query = upsert(connection, tables.secrets).values(name="console", value="issued")
    claimed = connection.scalar(
        claim_query.on_conflict_do_nothing().returning(tables.secrets.c.name)
    )
    return keys.create_key(connection, keys.NO_AGENT, now) if claimed else None


def rotate_token(connection: Connection, now: float) -> str:
    """Create a token, and revoke earlier ones along with the chat tokens that they issued."""
    is_active = (tables.keys.c.agent == keys.NO_AGENT, tables.keys.c.revoked_at.is_(None))
    connection.execute(update(tables.keys).where(*is_active).values(revoked_at=now))
    return create_first_token(connection, now) or keys.create_key(connection, keys.NO_AGENT, now)


def is_valid_token(connection: Connection, token: str) -> bool:
    return keys.authenticate_key(connection, token) == keys.NO_AGENT
