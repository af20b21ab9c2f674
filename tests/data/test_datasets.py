import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import platformdirs
import pytest

from bayesdsl.data import datasets
from bayesdsl.data.datasets import SHA256, dataset
from bayesdsl.errors import DataError

CONTENT = b'"span";"kind"\n1.5;"moth"\n2.25;"wasp"\n'
TABLE = {"span": [1.5, 2.25], "kind": ["moth", "wasp"]}


@pytest.fixture(autouse=True)
def published(tmp_path, monkeypatch):
    """The folder that a loopback server publishes in place of the real repository."""
    folder = tmp_path / "published"
    folder.mkdir()
    (folder / "Wings.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets, "SHA256", {"Wings": hashlib.sha256(CONTENT).hexdigest()})
        monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.delenv("BAYESDSL_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_downloads_once_in_any_case(published):
    assert dataset("wings").to_dict("list") == TABLE
    (published / "Wings.csv").unlink()
    assert dataset("WINGS.csv").to_dict("list") == TABLE


def test_a_damaged_cache_is_replaced(tmp_path):
    dataset("Wings")
    (tmp_path / "cache" / "datasets" / "Wings.csv").write_text("span\n9\n")
    assert dataset("Wings").to_dict("list") == TABLE


def test_a_changed_file_is_refused(published):
    (published / "Wings.csv").write_text("span\n9\n")
    with pytest.raises(DataError, match="checksum"):
        dataset("Wings")


def test_a_server_error(published):
    (published / "Wings.csv").unlink()
    with pytest.raises(DataError, match="answered 404"):
        dataset("Wings")


def test_no_connection(monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}/")
        with pytest.raises(DataError, match="no connection.*BAYESDSL_DATA"):
            dataset("Wings")


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    with pytest.raises(DataError, match="cannot save 'Wings'"):
        dataset("Wings")


def test_a_local_folder_replaces_the_download(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESDSL_DATA", str(tmp_path))
    with pytest.raises(DataError, match="has no Wings.csv"):
        dataset("Wings")
    (tmp_path / "Wings.csv").write_text("span\n9\n")
    assert dataset("wings").to_dict("list") == {"span": [9]}


def test_unknown_names(monkeypatch):
    monkeypatch.setattr(datasets, "SHA256", SHA256)
    assert len({name.casefold() for name in SHA256}) == 48
    with pytest.raises(DataError, match="did you mean 'WaffleDivorce'"):
        dataset("waffle_divorce")
    with pytest.raises(DataError, match="the datasets are .*Howell1"):
        dataset("zzz")
