"""A user's file as text."""

import math
from pathlib import Path

from bayesdsl.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    """The file's text, as saved by any usual editor or spreadsheet."""
    from charset_normalizer import from_bytes

    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}") from None
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # Not the library's best(), which judges by prose and takes a short UTF-8 text with Greek letters for cp1252.
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if decoded is None:
        raise DataError(f"'{path}' is not a text file", hint="save it as UTF-8")
    return str(decoded)
