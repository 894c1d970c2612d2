"""Hot-path statements, compiled once and executed directly on the DBAPI driver.

SQLAlchemy's execution overhead is several times SQLite's query time.
"""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, Dialect, Insert, Select, Update
from sqlalchemy.sql.compiler import SQLCompiler

from vaiven.store.tables import Json

type Values = Mapping[str, Any]


class PreparedStatement:
    """Every call must pass the same parameter names, and columns must be plain or `Json`."""

    def __init__(self, statement: Select[*tuple[Any, ...]] | Insert | Update) -> None:
        self._statement = statement
        self._compiled_by_dialect: dict[str, tuple[str, Callable[[Values], Any]]] = {}
        column_types = [column.type for column in getattr(statement, "selected_columns", ())]
        self._decoders = [
            (index, column_type.decode)
            for index, column_type in enumerate(column_types)
            if isinstance(column_type, Json)
        ]

    def fetch_all(self, connection: Connection, values: Values) -> list[list[Any]]:
        rows = list(map(list, self._execute_statement(connection, values).fetchall()))
        for index, decode in self._decoders:
            for row in rows:
                row[index] = row[index] and decode(row[index])
        return rows

    def fetch_one(self, connection: Connection, values: Values) -> list[Any] | None:
        return next(iter(self.fetch_all(connection, values)), None)

    def execute_write(self, connection: Connection, values: Values) -> int:
        """Execute the statement, and return the affected row count."""
        return int(self._execute_statement(connection, values).rowcount)

    def _execute_statement(self, connection: Connection, values: Values) -> Any:
        dialect = connection.dialect
        if dialect.name not in self._compiled_by_dialect:
            self._compiled_by_dialect[dialect.name] = self._compile_statement(dialect, list(values))
        sql, bind_parameters = self._compiled_by_dialect[dialect.name]
        cursor = connection.connection.cursor()
        cursor.execute(sql, bind_parameters(values))
        return cursor

    def _compile_statement(
        self, dialect: Dialect, names: list[str]
    ) -> tuple[str, Callable[[Values], Any]]:
        compiled = self._statement.compile(dialect=dialect, column_keys=names)
        assert isinstance(compiled, SQLCompiler)
        constants, positional_names = compiled.params, compiled.positiontup
        json_names = [name for name in constants if isinstance(compiled.binds[name].type, Json)]

        def bind_parameters(values: Values) -> Any:
            parameters = {**constants, **values}
            for name in json_names:
                parameters[name] = Json.encode(parameters[name])
            return (
                parameters
                if positional_names is None
                else [parameters[name] for name in positional_names]
            )

        return compiled.string, bind_parameters
