"""API keys, stored as digests, and server-generated secrets."""

import hashlib
import hmac
import secrets
from unicodedata import category

from sqlalchemy import Connection, bindparam, insert, select, update

from vaiven.core.errors import Refused
from vaiven.core.records import KeyRecord
from vaiven.store import tables
from vaiven.store.database import upsert
from vaiven.store.prepared import PreparedStatement
from vaiven.store.tables import keys

KEY_PREFIX = "vv_"
NO_AGENT = ""
"""The agent of the console's token."""
MAX_NAME_CHARACTERS = 100

_SELECT_ACTIVE = PreparedStatement(
    select(keys.c.agent, keys.c.digest).where(
        keys.c.id == bindparam("id"), keys.c.revoked_at.is_(None)
    )
)


def hash_key(key: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


def parse_key_id(key: str) -> str:
    """Return the public part of `key`, by which it is listed and revoked."""
    return key.removeprefix(KEY_PREFIX).partition("_")[0]


def create_key(connection: Connection, agent: str, now: float, name: str = "") -> str:
    name = " ".join(name.split())
    if len(name) > MAX_NAME_CHARACTERS or any(
        category(character) in ("Cc", "Cs") for character in name
    ):
        message = f"A key's name takes up to {MAX_NAME_CHARACTERS} printable characters."
        raise Refused("invalid_request", message)
    key = f"{KEY_PREFIX}{secrets.token_hex(6)}_{secrets.token_hex(24)}"
    row = {"id": parse_key_id(key), "agent": agent, "digest": hash_key(key), "created_at": now}
    connection.execute(insert(keys), row | {"name": name or None})
    return key


def authenticate_key(connection: Connection, key: str) -> str | None:
    agent, stored_digest = _SELECT_ACTIVE.fetch_one(connection, {"id": parse_key_id(key)}) or (
        None,
        "",
    )
    return agent if hmac.compare_digest(stored_digest, hash_key(key)) else None


def get_active_key_agent(connection: Connection, key_id: str) -> str | None:
    row = _SELECT_ACTIVE.fetch_one(connection, {"id": key_id})
    return row[0] if row else None


def list_keys(connection: Connection, agent: str | None = None) -> list[KeyRecord]:
    query = select(keys.c.id, keys.c.agent, keys.c.created_at, keys.c.revoked_at, keys.c.name)
    query = query.where(keys.c.agent != NO_AGENT).order_by(keys.c.created_at)
    if agent is not None:
        query = query.where(keys.c.agent == agent)
    return [KeyRecord(*row) for row in connection.execute(query)]


def revoke_key(connection: Connection, key_id: str, now: float) -> bool:
    query = update(keys).where(keys.c.id == key_id, keys.c.revoked_at.is_(None))
    return connection.execute(query.values(revoked_at=now)).rowcount > 0


def get_or_create_secret(connection: Connection, name: str) -> str:
    """Return the secret `name`, which is created on first use and shared across the cluster."""
    insert_query = upsert(connection, tables.secrets).values(
        name=name, value=secrets.token_urlsafe(32)
    )
    connection.execute(insert_query.on_conflict_do_nothing())
    select_query = select(tables.secrets.c.value).where(tables.secrets.c.name == name)
    return str(connection.scalar(select_query))
