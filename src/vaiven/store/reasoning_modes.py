"""The models whose replies were found to start with reasoning, by a fingerprint of each."""

from sqlalchemy import Connection, delete, select

from vaiven.store.database import upsert
from vaiven.store.tables import reasoning_first_models as models


def list_fingerprints(connection: Connection) -> set[str]:
    return set(connection.scalars(select(models.c.fingerprint)))


def save_mode(connection: Connection, fingerprint: str, reasons_first: bool) -> None:
    if reasons_first:
        insert = upsert(connection, models).values(fingerprint=fingerprint)
        connection.execute(insert.on_conflict_do_nothing())
    else:
        connection.execute(delete(models).filter_by(fingerprint=fingerprint))
