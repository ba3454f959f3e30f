"""What was parsed from each file, and its words, in SQLite. All of it can be built again."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import Any

from skillwing.skills.document import read_document, split_document
from skillwing.skills.errors import Problem, SkillError
from skillwing.skills.parse import parse_skill
from skillwing.skills.skill import Requirements, Skill
from skillwing.skills.words import spaced

# Raise the number when the tables or the parser change, so that old results are not reused.
_FILE_NAME = "skills-2.sqlite3"
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path BLOB, stamp TEXT, record TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5(name, description, body, tokenize = 'porter unicode61 remove_diacritics 2');
"""
# A skill says what it is for at the top. Further down are examples about everything else.
_INDEXED_CHARACTERS = 1500
_BATCH = 250


def row_of(path: str) -> int:
    """A file's row. It follows from the path, so it is the same in every process and rebuild."""
    return int.from_bytes(blake2b(os.fsencode(path), digest_size=6).digest())


class Index:
    """Safe to share between threads, and its file between processes. Every method blocks."""

    def __init__(self, folder: Path | None) -> None:
        self.parsed = 0
        self._file = folder / _FILE_NAME if folder else None
        self._stamps: Mapping[str, str] = {}
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._disconnect: Callable[[], object] = lambda: None

    def sync(self, stamps: Mapping[str, str]) -> None:
        """Parse each file whose stamp has changed, and forget the files that are gone."""
        self._repairing(lambda: self._sync(stamps))

    def skills(self, sources: Mapping[str, str]) -> dict[int, Skill | Problem]:
        """What became of each file, given with the label of its source, by row."""
        records = dict(self._select("SELECT id, record FROM files"))
        rows = ((row_of(path), path) for path in sources)
        return {r: _decode(records[r], path, sources[path]) for r, path in rows if r in records}

    def matching(self, expression: str) -> set[int]:
        [(rows,)] = self._select(
            "SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", expression
        )
        return set(json.loads(rows))

    def count(self, expression: str) -> int:
        return int(self._select("SELECT count(*) FROM words WHERE words MATCH ?", expression)[0][0])

    def ranked(
        self, expression: str, among: str, weights: Sequence[float], limit: int
    ) -> dict[int, float]:
        """BM25 scores of the rows that also match `among`, best first, with weights by column."""
        # The plus keeps SQLite from running the search again for each row of the inner one.
        sql = """SELECT rowid, -bm25(words, ?, ?, ?) AS score FROM words
            WHERE words MATCH ? AND +rowid IN (SELECT rowid FROM words WHERE words MATCH ?)
            ORDER BY score DESC LIMIT ?"""
        return dict(self._select(sql, *weights, expression, among, limit))

    def scrub(self) -> None:
        """Rewrite the file, because deleted words linger in old segments and in free pages."""

        def rewrite() -> None:
            with self._lock:
                script = "INSERT INTO words (words) VALUES ('optimize'); VACUUM;"
                self._connection().executescript(script)

        self._repairing(rewrite)  # With no room to rewrite it, this empties it and builds it anew.

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            self._db = None

    def _select(self, sql: str, *values: object) -> list[Any]:
        return self._repairing(lambda: self._rows(sql, *values))

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection().execute(sql, values).fetchall()

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            if self._file:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            # With no name, SQLite keeps it in memory and spills to a private file as it grows.
            db = sqlite3.connect(self._file or "", timeout=30, check_same_thread=False)
            self._disconnect = weakref.finalize(self, db.close)
            db.executescript(_SCHEMA)
            self._db = db
        return self._db

    def _repairing[T](self, work: Callable[[], T]) -> T:
        try:
            try:
                return work()
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    raise
                with self._lock:
                    self.close()
                    if self._file and self._file.exists():
                        os.truncate(self._file, 0)  # In place: another process may have it open.
                    self._sync(self._stamps)
                return work()
        except (sqlite3.DatabaseError, OSError) as error:
            raise SkillError(
                f"The skill index at {self._file or 'a temporary file'} cannot be used: {error}. "
                "Check that its folder can be written and that the disk has room."
            ) from error

    def _sync(self, stamps: Mapping[str, str]) -> None:
        known = {os.fsdecode(p): s for p, s in self._rows("SELECT path, stamp FROM files")}
        # A file that exists and was never ours belongs to a process with other sources.
        strays = known.keys() - stamps.keys()
        if gone := [path for path in strays if path in self._stamps or not os.path.lexists(path)]:
            self._write(gone, [])
        changed = iter(sorted((p for p in stamps if known.get(p) != stamps[p]), key=row_of))
        # Parsed outside the lock and written in batches, so that searches go on meanwhile.
        while batch := list(islice(changed, _BATCH)):
            self._write(batch, [(path, stamps[path], *_encode(path)) for path in batch])
            self.parsed += len(batch)
        self._stamps = stamps

    def _write(self, old: Iterable[str], new: Sequence[tuple[str, str, str, list[str]]]) -> None:
        rows = [(row_of(path),) for path in old]
        with self._lock, self._connection() as db:
            db.executemany("DELETE FROM files WHERE id = ?", rows)
            db.executemany("DELETE FROM words WHERE rowid = ?", rows)
            db.executemany(
                "INSERT INTO files VALUES (?, ?, ?, ?)",
                [(row_of(path), os.fsencode(path), stamp, rec) for path, stamp, rec, _ in new],
            )
            db.executemany(
                "INSERT INTO words (rowid, name, description, body) VALUES (?, ?, ?, ?)",
                [(row_of(path), *texts) for path, _, _, texts in new if texts],
            )


def _encode(path: str) -> tuple[str, list[str]]:
    """A file's record (its fields, or why it has none) and the texts to search."""
    try:
        text = read_document(Path(path))
        skill = parse_skill(text, Path(path), "")
    except SkillError as error:
        return json.dumps(str(error)), []
    fields = {k: v for k, v in asdict(skill).items() if k not in ("path", "source")}
    texts = skill.name, skill.description, split_document(text)[1]
    return json.dumps(fields), [spaced(text[:_INDEXED_CHARACTERS]) for text in texts]


def _decode(record: str, path: str, source: str) -> Skill | Problem:
    fields = json.loads(record)
    if isinstance(fields, str):
        return Problem(path, fields)
    fields["requires"] = Requirements(**{k: tuple(v) for k, v in fields["requires"].items()})
    fields["allowed_tools"] = tuple(fields["allowed_tools"])
    return Skill(path=Path(path), source=source, **fields)
