"""Makes Dagster's default event log quick enough for a result for each check of each date.

Its SQLite storage builds an engine, compiles the statement and checkpoints the database for every write, three times
an event. A year's backfill has over 2,000 events.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dagster as dg

_INDEX_SHARD = "index"
_BUSY_SECONDS = 60


@contextmanager
def connections_kept(instance: dg.DagsterInstance, run_id: str | None = None) -> Iterator[None]:
    """For the time of the block, events go through open connections. Any other kind of storage is left as it is."""
    storage: Any = instance.event_log_storage
    if type(storage).__name__ != "SqliteEventLogStorage" or "index_connection" in vars(storage):
        yield
        return
    import sqlalchemy

    engines = {
        shard: sqlalchemy.create_engine(storage.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS})
        for shard in filter(None, (_INDEX_SHARD, run_id))
    }
    for engine in engines.values():
        # With a write-ahead log, a power cut can then cost the last events but never the database.
        sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
    open_anew = storage.run_connection

    def run_connection(run_id: str | None = None) -> AbstractContextManager[Any]:
        return engines[run_id].begin() if run_id and run_id in engines else open_anew(run_id)

    storage.run_connection, storage.index_connection = run_connection, engines[_INDEX_SHARD].begin
    try:
        yield
    finally:
        del storage.run_connection, storage.index_connection
        for engine in engines.values():
            engine.dispose()
