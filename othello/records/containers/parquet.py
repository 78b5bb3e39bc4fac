"""Reads Parquet. Each row is treated as an object with a field for each column."""

from collections.abc import Iterator
from itertools import chain

from othello.records.containers.objects import records_from
from othello.records.record import Item, Source
from othello.support.errors import OthelloError
from othello.support.extras import import_extra

_BATCH_ROWS = 1024


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each row. Needs the optional package pyarrow."""
    arrow = import_extra("pyarrow", "pyarrow")
    parquet = import_extra("pyarrow.parquet", "pyarrow")
    try:
        batches = parquet.ParquetFile(source.file).iter_batches(batch_size=_BATCH_ROWS)
        rows = chain.from_iterable(batch.to_pylist() for batch in batches)
        numbered = ((f"row {number}", row) for number, row in enumerate(rows, start=1))
        yield from records_from(numbered, source.moves_column)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise OthelloError(f"it is cut short or damaged: {error}") from None
