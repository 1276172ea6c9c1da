"""A polars, pandas or Arrow frame is loaded as the Parquet file that it makes, which bronze then keeps."""

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.errors import UsageError
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.receiving import sha256_of


def list_files(request: SourceRequest) -> Listing:
    frame, table, path = request.source, request.dataset.short_name, request.folder / "frame"
    try:
        if hasattr(frame, "sink_parquet") or hasattr(frame, "write_parquet"):
            frame.lazy().sink_parquet(path)
        elif hasattr(frame, "iloc"):
            pq.write_table(pa.Table.from_pandas(frame, preserve_index=any(frame.index.names)), path)
        else:
            pq.write_table(pa.table(frame), path)
    except OSError:
        raise
    except Exception as error:  # each library has errors of its own
        raise UsageError(
            f"Cannot load this {type(frame).__name__} ({error}). Give a path, a dataset's name, or a polars, pandas or "
            "Arrow frame whose columns each have one type."
        ) from None
    # Named by content, so that a second frame is a new delivery and not a correction of the first.
    name = f"{int(sha256_of(request.workspace.store, str(path))[:12], 16):015}.parquet"
    return Listing((SourceFile(str(path), f"frame:{name}", name, table, path.stat().st_size, one_off=True),), lone=True)
