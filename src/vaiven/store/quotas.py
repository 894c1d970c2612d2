"""Rate limits, counted in the database so that they hold across servers and restarts."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, update

from vaiven.core.errors import Refused
from vaiven.core.quotas import Quota
from vaiven.store.database import upsert
from vaiven.store.tables import counters


def charge_quotas(connection: Connection, quotas: Iterable[Quota], now: float) -> None:
    """Add each quota's cost. Exceeding a limit rolls back the transaction, so nothing counts."""
    for quota in quotas:
        ends_at = quota.get_window_end(now)
        query = (
            upsert(connection, counters)
            .values(name=quota.name, ends_at=ends_at, used=quota.cost)
            .on_conflict_do_update(
                index_elements=["name", "ends_at"], set_={"used": counters.c.used + quota.cost}
            )
            .returning(counters.c.used)
        )
        if connection.execute(query).scalar_one() > quota.limit:
            raise Refused("rate_limited", quota.error_message, retry_after=ends_at - now)


def refund_quotas(connection: Connection, quotas: Iterable[Quota], charged_at: float) -> None:
    for quota in quotas:
        query = update(counters).filter_by(
            name=quota.name, ends_at=quota.get_window_end(charged_at)
        )
        connection.execute(query.values(used=counters.c.used - quota.cost))


def delete_expired_counters(connection: Connection, now: float) -> None:
    connection.execute(delete(counters).where(counters.c.ends_at < now))
