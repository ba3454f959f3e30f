"""The statements of every turn, without the ORM, which would double the bot's time for a turn.

Names of tables and columns come from the code. Values are always parameters.
"""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import CursorResult
from sqlmodel import Session


def run(session: Session, statement: str, *values: object) -> CursorResult[Any]:
    stored = tuple(json.dumps(value) if isinstance(value, list) else value for value in values)
    return session.connection().exec_driver_sql(statement, stored)


def insert(session: Session, table: str, /, **fields: object) -> int:
    """Returns the row's id. The model's defaults do not apply."""
    names, marks = ", ".join(fields), ", ".join("?" * len(fields))
    statement = f"insert into {table} ({names}) values ({marks})"
    return run(session, statement, *fields.values()).lastrowid


def update(session: Session, table: str, ids: Sequence[int], /, **fields: object) -> None:
    changes, marks = ", ".join(f"{name} = ?" for name in fields), ", ".join("?" * len(ids))
    run(session, f"update {table} set {changes} where id in ({marks})", *fields.values(), *ids)
