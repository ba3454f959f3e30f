"""The bot's only SQL. Each function takes a session; `Database.run` makes it one transaction."""

from sqlmodel import Session

from skillwing_bot.store.database import Database, DatabaseDamaged, StoreError, on_rollback

__all__ = ["Database", "DatabaseDamaged", "Session", "StoreError", "on_rollback"]
