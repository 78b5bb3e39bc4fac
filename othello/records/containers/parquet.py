"""Parquet, whose rows are read as objects."""

from collections.abc import Iterator

from othello.records.containers.objects import records_from
from othello.records.record import Item, Source
from othello.support.errors import OthelloError
from othello.support.extras import import_extra


def read(source: Source) -> Iterator[Item]:
    arrow, parquet = (import_extra(name, "pyarrow") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        batches = parquet.ParquetFile(source.file).iter_batches(batch_size=1024)
        rows = enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
        yield from records_from(((f"row {i}", row) for i, row in rows), source.moves_column)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise OthelloError(f"it is cut short or damaged: {error}") from None
