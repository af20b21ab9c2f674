"""A user's file as bytes or text."""

import math
from pathlib import Path

from bayesdsl.errors import DataError

SIZE_HINT = "read the columns that you need with pandas or Polars, and pass that table as the data"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}") from None


def decode(content: bytes, path: Path) -> str:
    """The text, as saved by any usual editor or spreadsheet."""
    from charset_normalizer import from_bytes

    # With no sample to judge as prose, validity alone decides; as prose, Greek letters in UTF-8 pass for cp1252.
    text = from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise DataError(f"'{path}' is not a text file", hint="save it as UTF-8")
    return str(text)


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)
