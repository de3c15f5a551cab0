"""INSERT ... ON CONFLICT, which SQLAlchemy spells once for each database."""

from typing import Any

from sqlalchemy import Connection, CursorResult, Table
from sqlalchemy.dialects import postgresql, sqlite


class Upsert:
    """A statement that keeps the row already there, or with `replace` overwrites it."""

    def __init__(self, table: Table, *, replace: bool) -> None:
        keys = list(table.primary_key)
        values = [column.name for column in table.columns if not column.primary_key]
        self._statements = {
            name: insert.on_conflict_do_update(
                index_elements=keys, set_={value: insert.excluded[value] for value in values}
            )
            if replace
            else insert.on_conflict_do_nothing()
            for name, insert in (("sqlite", sqlite.insert(table)), ("postgresql", postgresql.insert(table)))
        }

    def __call__(
        self, connection: Connection, rows: dict[str, Any] | list[dict[str, Any]]
    ) -> CursorResult[Any]:
        return connection.execute(self._statements[connection.dialect.name], rows)
