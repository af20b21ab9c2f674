"""A user's file as text."""

from pathlib import Path

from bayesdsl.errors import DataError


def read_text(path: Path) -> str:
    """The file's text, as saved by any usual editor or spreadsheet."""
    from charset_normalizer import from_bytes

    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}") from None
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None:
        raise DataError(f"'{path}' is not a text file", hint="save it as UTF-8")
    return str(decoded)
