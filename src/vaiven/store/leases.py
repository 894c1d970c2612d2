"""Leases, used for server liveness and for electing one server to run a job."""

from collections.abc import Sequence

from sqlalchemy import Connection, Row, delete, or_, select

from vaiven.store.database import upsert
from vaiven.store.tables import conversations, leases


def acquire_lease(
    connection: Connection, name: str, node: str, now: float, duration_seconds: float
) -> bool:
    """Acquire or renew the lease `name`. Return False if another node holds it."""
    values = {"node": node, "ends_at": now + duration_seconds}
    is_available = or_(leases.c.node == node, leases.c.ends_at < now)
    query = (
        upsert(connection, leases)
        .values(name=name, **values)
        .on_conflict_do_update(index_elements=["name"], set_=values, where=is_available)
        .returning(leases.c.name)
    )
    return connection.execute(query).first() is not None


def release_leases(connection: Connection, node: str, now: float) -> None:
    connection.execute(delete(leases).where(or_(leases.c.node == node, leases.c.ends_at < now)))


def list_orphaned_conversations(
    connection: Connection, node: str, now: float
) -> Sequence[Row[str, str]]:
    """Return the conversations assigned to a node whose liveness lease has expired."""
    live_nodes = select(leases.c.name).where(leases.c.ends_at >= now)
    owner = conversations.c.node
    query = select(conversations.c.id, owner).where(
        owner > "", owner != node, owner.not_in(live_nodes)
    )
    return connection.execute(query).all()
