"""The tables of Statistical Rethinking, from the repository of its R package."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesdsl.cache import cache_folder
from bayesdsl.data.files import parse_data, read_data
from bayesdsl.errors import DataError, listing, suggest

if TYPE_CHECKING:
    import pandas as pd

COMMIT = "ac1b3b2cda83f3e14096e2d997a6e30ad109eeee"
BASE_URL = f"https://raw.githubusercontent.com/rmcelreath/rethinking/{COMMIT}/data/"
FOLDER_VARIABLE = "BAYESDSL_DATA"
_TIMEOUT_SECONDS = 10
_WAITS_SECONDS = (0, 0.5, 1.5)  # Before each attempt.

SHA256 = json.loads(Path(__file__).with_name("checksums.json").read_bytes())
_R_FILES = ("islandsDistMatrix", "KosterLeckie", "Primates301_distance_matrix", "Primates301_vcov_matrix")
# Tables that the book uses by their own names, and the file that holds them.
_PARTS = {"kl_dyads": "KosterLeckie", "kl_households": "KosterLeckie"}


def dataset(name: str) -> pd.DataFrame | dict[str, Any]:
    """One of the book's tables or matrices, such as "Howell1", downloaded once and cached.

    If the environment variable BAYESDSL_DATA names a folder, the table is read from there instead.

    Case does not matter. A matrix is a DataFrame with labels on both sides. "KosterLeckie" is a dict of two tables,
    which may also be asked for as "kl_dyads" and "kl_households". The cache is ~/.cache/bayesdsl/datasets on Linux.
    Downloads follow HTTPS_PROXY and REQUESTS_CA_BUNDLE. Files in BAYESDSL_DATA are read without a checksum.
    """
    wanted, names = re.sub(r"\.(csv|rda)$", "", str(name).strip().casefold()), [*SHA256, *_PARTS]
    table = next((known for known in names if known.casefold() == wanted), None)
    if table is None:
        hint = suggest(wanted, names, f"the datasets are {listing(names, most=len(names), quote=False)}")
        raise DataError(f"there is no dataset '{name}'", hint=hint)
    if table in _PARTS:
        return dataset(_PARTS[table])[table]
    file = Path(table + (".rda" if table in _R_FILES else ".csv"))
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return parse_data(_cached_or_downloaded(file), file)
    if not os.path.isfile(local := Path(os.path.expanduser(folder), file)):
        hint = f"put the file there, or unset {FOLDER_VARIABLE} to download it"
        raise DataError(f"{FOLDER_VARIABLE} names the folder '{folder}', which has no {file}", hint=hint)
    return read_data(local)


def _is_intact(content: bytes, name: Path) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256[name.stem]


def _cached_or_downloaded(name: Path) -> bytes:
    """The cache only saves time, so a copy that is damaged, half written or impossible to write does no harm."""
    folder = cache_folder("datasets")
    with contextlib.suppress(OSError):
        if folder and _is_intact(content := (folder / name).read_bytes(), name):
            return content
    content = _download(name)
    with contextlib.suppress(OSError):
        if folder:
            (folder / name).write_bytes(content)
    return content


def _download(name: Path) -> bytes:
    import requests

    hint = f"save {BASE_URL}{name} in a folder, and set {FOLDER_VARIABLE} to that folder"
    for wait in _WAITS_SECONDS:
        time.sleep(wait)
        try:
            response = requests.get(f"{BASE_URL}{name}", timeout=_TIMEOUT_SECONDS)
        except requests.exceptions.SSLError as error:
            problem = f"the secure (TLS) connection failed ({_first_cause(error)})"
            hint = f"if your network has its own certificate, name its file in REQUESTS_CA_BUNDLE; or {hint}"
            break
        except (requests.exceptions.ProxyError, requests.exceptions.InvalidURL) as error:
            problem = f"the proxy named in HTTPS_PROXY or the system's settings failed ({_first_cause(error)})"
        except requests.Timeout:
            problem = f"no answer came in {_TIMEOUT_SECONDS} seconds"
        except requests.ConnectionError as error:
            problem = f"no connection ({_first_cause(error)})"
        except requests.exceptions.ChunkedEncodingError:
            problem = "the connection broke off"
        except OSError as error:
            problem = str(error)
        else:
            if _is_intact(response.content, name):
                return bytes(response.content)
            status = response.status_code
            source = "proxy" if status == 407 else "server"
            problem = "what arrived does not match its checksum" if response.ok else f"the {source} answered {status}"
            if 400 <= status < 500 and status not in (408, 429):
                break
    raise DataError(f"cannot download '{name.stem}': {problem}", hint=hint)


def _first_cause(error: BaseException) -> str:
    """What went wrong, from under the layers that requests wraps it in."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    # A proxy's address may hold a password.
    return re.sub(r"\S+@", "", getattr(error, "strerror", None) or str(error))
