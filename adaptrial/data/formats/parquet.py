"""Parquet files."""

import io

from adaptrial.data.formats.common import Sheet, Wanted, check_size, numbered


def read_parquet(suffix: str, content: bytes, wanted: Wanted) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(content))
    used = wanted.among(file.schema_arrow.names)
    check_size(file.metadata.num_rows, len(used))
    frame = file.read(used).to_pandas(ignore_metadata=True, date_as_object=False)
    return Sheet(numbered(frame, file.schema_arrow.names))
