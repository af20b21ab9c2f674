"""The container of a saved fit: a zip of one JSON manifest and plain NumPy arrays, with no pickle."""

from __future__ import annotations

import contextlib
import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from bayesdsl import limits
from bayesdsl.errors import DataError

FORMAT, VERSION = "bayesdsl fit", 3
Manifest = dict[str, Any]
# One stores an array and gives its member's name; the other gives the array for a name.
Put = Callable[[np.ndarray], str]
Get = Callable[[str], np.ndarray]
_MANIFEST = "fit.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    RuntimeError,
    MemoryError,
)


def write_archive(file: IO[bytes], describe: Callable[[Put], Manifest]) -> None:
    """`describe` stores the arrays, and gives the manifest that names them."""
    with zipfile.ZipFile(file, "w") as archive:

        def put(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.namelist())}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, "<f8"), allow_pickle=False)
            return name

        archive.writestr(_MANIFEST, json.dumps({"format": FORMAT, "version": VERSION} | describe(put), indent=1))


@contextlib.contextmanager
def reading_archive(file: IO[bytes], shown: str) -> Iterator[tuple[Manifest, Get]]:
    """The manifest and its arrays. Whatever is malformed in them, as they are used, is reported as damage."""
    foreign = DataError(f"{shown} is not a saved bayesdsl fit", hint="load_fit reads what Fit.save writes")
    if file.read(2) != b"PK":
        raise foreign
    try:
        with zipfile.ZipFile(file) as archive:

            def get(name: str) -> np.ndarray:
                # Reading the member whole is what checks its CRC.
                return np.asarray(np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False), float)

            if sum(member.file_size for member in archive.infolist()) > 3 * limits.ANSWER_BYTES:
                raise DataError(f"{shown} holds more than any saved fit can")
            manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise foreign
            if manifest["version"] > VERSION:
                problem = f"{shown} was saved by a newer bayesdsl, in version {manifest['version']} of the format"
                raise DataError(problem, hint=f"this one reads up to version {VERSION}; upgrade it")
            yield manifest, get
    except _DAMAGE:
        raise DataError(f"{shown} is damaged or truncated", hint="copy it again, or refit the model") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write. It appears whole or not at all, so a failure leaves an earlier one as it was."""
    target = Path(os.path.expanduser(path)).resolve()
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        with open(draft, "xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
