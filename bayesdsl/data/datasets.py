"""The tables of Statistical Rethinking, from the repository of its R package."""

from __future__ import annotations

import contextlib
import hashlib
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

SHA256 = {
    "Achehunting": "374ef453189b12fbed3234aecd639e52311369a0cd6da0bda8ec51b8ab80d839",
    "AMTL": "b518c0d8b315428c223c76a09ba6c893c0021ec396c4feeecfba80c12cc78c0f",
    "AMTL_short": "e7f3cec002bfdddb210bb84aa5bd919d71991c7aa357fe1d9cfb0e57eacb1e9f",
    "AustinCats": "66e1019848e011e13053e0e7e8be3c5e33b0d3b9cc308dad595dd8e164138fbc",
    "bangladesh": "80ecc341cd2b3a0a21b3d27433b6a91663bf2c3f3a3d02aa8d062d57f84a10e4",
    "Boxes": "87bf77699f8b98b95b588b5168057bb9278d2b0fce20aab9e2867b5196e6f20b",
    "cherry_blossoms": "a5a5c811249a8fdf816c4a8e22ab947a5bc905ae53739549b75600ba95606496",
    "chimpanzees": "9a54ea2219fb013d45dfe38ca6dace254066e8985287548209967e0556612b5b",
    "Crofoot": "2870c376fc12dffad83ac935d0859777f8326affff4cb9d56d53da69a9017167",
    "Dinosaurs": "c1a6b4370cf353e8145a3cc8a7627ea83649b97aeabb778eade8c2aa8091ae6a",
    "Dissertations": "ac769808fded09639aa8f2a00557d59647046012b1d000491b747787013e69d0",
    "elephants": "d89003e7068d525b6cb547a0f001b2239ba13c577fdcc3456aa9d0cf2de76d76",
    "Fieldgoals": "43611fed42c49da37c13fb575cd4505f47e1a6908bd7f94e5c97dc12409e7418",
    "Fish": "4b53bfdb0ae0a35cdadbf816b402b514982336eddce075c779b661d291707b7b",
    "foxes": "a178dfd155b86f85656ad1a472bfc160169ff98b217aaa490a3be1ddfc1bf343",
    "galapagos": "73b7d8db347380abd6124522a31c7a8737b982e54e9950e11d3d9b8de21d7421",
    "Hoogland": "bb13f9ea1b5b520c96cc992ed63ffa990d221ad5ffb59c58874386f72a42196b",
    "Howell1": "768d2fb53d44490b35260903f58955548b26f587e7afaf4e00b2603715279bbd",
    "Howell2": "7a914f2b0511eaf8b688fc57e7e0bdc68944cca35ddb4b65717a75a206a30ec7",
    "Hurricanes": "60dd61839a45d9d8983b9c3364382ca009e3bab7a9799591fde42ba72679e8bc",
    "islands": "bfbba21ea69a52b3de57ca2d714891239f10142b3518c55581776e8013830642",
    "islandsDistMatrix": "e55f6c7d2abc9394ef2170636832eb9120046b925792a9e18c75b4498fb4ebdd",
    "Kline": "bfbba21ea69a52b3de57ca2d714891239f10142b3518c55581776e8013830642",
    "Kline2": "95b70263ec70921703e39f84c46aab7c1a00adbf73efc6a7c7c2ab30bc6d1967",
    "KosterLeckie": "a8e870ee43998dcc80c8a975b07ef6aebfb7942a67db83fd302a73dbe3e483c0",
    "Laffer": "6be83a4a77beb0eec24f2bec37995fff27d60e300025f5f78c5aed75419433d6",
    "Lynx_Hare": "0f32859b50f5535544798d0fa51297ccadc5be5be5ce1be71074ed38d45efed8",
    "metal_bands": "6254729afe39ea2dd707fc7cea847233d8f73ab633d996b36cca1292b8314964",
    "milk": "094959aa6fd242394c2d0348d8ee29a09bf4964e2b63f447add830922c402e19",
    "Mites": "c5afd39d509f8d9c92cd44e2805e35369cb5f91ca936f33f53d888d15c065399",
    "Monks": "122fc96d58ed32377c68aae632edc0820541923e2c41ebbc714894d46d30afa3",
    "Moralizing_gods": "f02597f3d7bfc9042afb13acc38e33ed9c71c40c0a9b8fa2d624e922da41b45e",
    "nettle": "b4096950deee11783b7b114172b60c338f8672245732ae6bc9530ecfa01d6337",
    "NWOGrants": "5573d291b2d9be7170341cbeb640e10dd8db67c33c31816a24696a47ee679ca7",
    "Oxboys": "d98248ca40981c109886128735edd7b33d93506c726bc47747b9c673edb7020d",
    "Panda_nuts": "c14ee3109148bf7eb43810852397bd173f8f33ceafb8181916c8a5819d033473",
    "Primates301": "40abe957502d133c183aa1a6b19c5167c9a58465244ef33b147f9ab2c785f258",
    "Primates301_distance_matrix": "2bdc359c16d483125a8fee66aac832046d51fe3e54e0298719bec5ed89ac5a65",
    "Primates301_vcov_matrix": "0ab68f3332284f186a71bdc0d2693ce47f7cd9aeada1f91bbc2eade9c2efc376",
    "PrussianHorses": "eac5b22d73842f0d0c54cb58e04049942180e67803d2cea9e69ff9a22890de8b",
    "reedfrogs": "e5902985dc69b32ff34a010a7fcdb7db7e380649d4d83d495d825c01cebb868d",
    "Rinder": "64aef8c6a7d5361372fa032e5d8615efcfab81e41c93a4f312e19c06a61ea4ce",
    "rugged": "8c5cfbaf782abffc522b362eb430acf54d73cab6f2a1360c41ef21bc7def89dc",
    "salamanders": "4ffc53712fc755d1d6bbb043e89023d1ba22ca7b725daa32592aade504982d24",
    "Trolley": "4255f05e188831a03cd43a7de78ebf65f3ff9c14cf3302a8abd69530e826a13a",
    "tulips": "58f04860987af0a8d8b17d2d01269f664e27eba6bbab80ac100f35b33a237ab3",
    "UCBadmit": "30cb7c86a51df34fc43fb5201a334059548176b56e1f70b8d9989f0dea173646",
    "UCBadmit_long": "44c48e7b2baca7fe1b1feff142fb61f54d8c3d556b0f55c28078e4d64f4af794",
    "UFClefties": "b07686a91faa4f317d8449b20206b690019a78c81abc0021a23deb1d95bd5825",
    "WaffleDivorce": "c3f4cc6ce6447566120b09649b34ad8ad7ae581b12d833608465157f3a2379fb",
    "willowtitn": "dc2d69ccaf512e52c23bb4044cd18efc3dc0dc803dd1717d23d62f989b26d0ca",
    "Wines2012": "52b2bdd0918c1e477c41970041cb4db83357b61c51b4802dcb508fdca22f88e1",
    "Wolfdice": "d5ce3daaa8339968d17894b872d698ebf605efa61e1e418d75c9aeae78199148",
}
_R_FILES = ("islandsDistMatrix", "KosterLeckie", "Primates301_distance_matrix", "Primates301_vcov_matrix")
# Tables that the book uses by their own names, and the file that holds them.
_PARTS = {"kl_dyads": "KosterLeckie", "kl_households": "KosterLeckie"}


def dataset(name: str) -> pd.DataFrame | dict[str, Any]:
    """One of the book's tables or matrices, such as "Howell1", downloaded once and cached.

    If the environment variable BAYESDSL_DATA names a folder, the table is read from there instead.
    """
    wanted, names = re.sub(r"\.(csv|rda)$", "", str(name).strip().casefold()), [*SHA256, *_PARTS]
    table = next((known for known in names if known.casefold() == wanted), None)
    if table is None:
        hint = suggest(wanted, names, f"the datasets are {listing(names, most=len(names), quote=False)}")
        raise DataError(f"there is no dataset '{name}'", hint=hint)
    if table in _PARTS:
        return dataset(_PARTS[table])[table]
    file = Path(table + (".rda" if table in _R_FILES else ".csv"))
    folder = os.environ.get(FOLDER_VARIABLE)
    return read_data(_local_file(file, folder)) if folder else parse_data(_cached_or_downloaded(file), file)


def _local_file(name: Path, folder: str) -> Path:
    file = Path(os.path.expanduser(folder), name)
    if not os.path.isfile(file):
        raise DataError(
            f"{FOLDER_VARIABLE} names the folder '{folder}', which has no {name}",
            hint=f"put the file there, or unset {FOLDER_VARIABLE} to download it",
        )
    return file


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
