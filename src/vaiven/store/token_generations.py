"""Revokes a user's visitor tokens. A token is valid while its generation is the user's latest."""

from hashlib import sha256

from sqlalchemy import Connection, bindparam, select

from vaiven.store.database import upsert
from vaiven.store.prepared import PreparedStatement
from vaiven.store.tables import token_generations

_GENERATION = token_generations.c.generation
_GET = PreparedStatement(
    select(_GENERATION).where(token_generations.c.user_digest == bindparam("digest"))
)


def get_token_generation(connection: Connection, agent: str, owner: str) -> int:
    row = _GET.fetch_one(connection, {"digest": _compute_user_digest(agent, owner)})
    return row[0] if row else 0


def revoke_user_tokens(connection: Connection, agent: str, owner: str) -> None:
    row = {"user_digest": _compute_user_digest(agent, owner), "generation": 1}
    query = upsert(connection, token_generations).values(row)
    increment = {"generation": _GENERATION + 1}
    connection.execute(query.on_conflict_do_update(index_elements=["user_digest"], set_=increment))


def _compute_user_digest(agent: str, owner: str) -> str:
    """Hash the identity, because the row outlives the user's deletion."""
    return sha256(f"{agent} {owner}".encode()).hexdigest()
