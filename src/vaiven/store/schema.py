"""Creates or migrates the database schema.

Alembic and its imports stay in memory, so it is loaded only for an outdated database.
"""

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from vaiven.core.errors import SettingsError
from vaiven.store import history_overrides, inbox, outbox  # noqa: F401
from vaiven.store.database import Database
from vaiven.store.tables import metadata

REVISION = "0003"
"""The latest migration."""

_version_table = Table(
    "alembic_version", MetaData(), Column("version_num", String(32), primary_key=True)
)


def prepare_schema(database: Database) -> None:
    try:
        with database.engine.begin() as connection:
            # The lock serializes servers that start together, so only the first one migrates.
            database.begin_long_transaction(connection)
            if not inspect(connection).has_table(_version_table.name):
                _create_schema(connection)
            elif connection.scalar(select(_version_table)) != REVISION:
                migrate_schema(connection)
    except DBAPIError as error:
        raise SettingsError(f"cannot open the database: {error.orig}") from error


def migrate_schema(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "vaiven.store:migrations")
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise SettingsError(f"a newer Vaivén wrote this database: {error}") from error


def _create_schema(connection: Connection) -> None:
    # `checkfirst=False` makes another program's table of the same name an error.
    metadata.create_all(connection, checkfirst=False)
    _version_table.create(connection)
    connection.execute(insert(_version_table).values(version_num=REVISION))
