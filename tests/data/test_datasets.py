import hashlib
import os
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import platformdirs
import pytest
import rdata

from bayesdsl.data import datasets
from bayesdsl.data.datasets import SHA256, dataset
from bayesdsl.errors import DataError

CONTENT = b'"span";"kind"\n1.5;"moth"\n2.25;"wasp"\n'
TABLE = {"span": [1.5, 2.25], "kind": ["moth", "wasp"]}


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, after failing in each of the ways that its server lists."""

    def do_GET(self):
        self.server.requests += 1
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault is None:
            super().do_GET()
        elif fault == "cut short":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\nspan")
        elif fault != "hang up":
            self.send_error(fault)

    def do_CONNECT(self):
        self.send_error(407)

    def handle(self):
        if self.rfile.peek(1).startswith(b"\x16"):  # A TLS greeting gets an answer in plain text.
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()


@pytest.fixture
def published(tmp_path):
    folder = tmp_path / "published"
    folder.mkdir()
    (folder / "Wings.csv").write_bytes(CONTENT)
    return folder


@pytest.fixture(autouse=True)
def server(published, tmp_path, monkeypatch):
    """A loopback server in place of the real repository."""
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=published)) as server:
        server.faults, server.requests = [], 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets, "SHA256", {"Wings": hashlib.sha256(CONTENT).hexdigest()})
        monkeypatch.setattr(datasets, "_WAITS_SECONDS", (0, 0, 0))
        monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name == "BAYESDSL_DATA":
                monkeypatch.delenv(name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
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


def test_a_missing_file_is_not_asked_for_again(published, server):
    (published / "Wings.csv").unlink()
    with pytest.raises(DataError, match="answered 404"):
        dataset("Wings")
    assert server.requests == 1


@pytest.mark.parametrize("fault", [503, 429, "hang up", "cut short"])
def test_a_download_is_tried_three_times(server, fault):
    server.faults = [fault] * 5
    with pytest.raises(DataError, match="cannot download 'Wings'"):
        dataset("Wings")
    assert dataset("Wings").to_dict("list") == TABLE and server.requests == 6


def test_a_tls_failure_is_named(monkeypatch):
    monkeypatch.setattr(datasets, "BASE_URL", datasets.BASE_URL.replace("http", "https"))
    with pytest.raises(DataError, match=r"\(TLS\) connection failed.*REQUESTS_CA_BUNDLE"):
        dataset("Wings")


def test_a_proxy_failure_is_named_without_its_password(server, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("https_proxy", f"http://user:secret@127.0.0.1:{server.server_port}")
    monkeypatch.setattr(datasets, "BASE_URL", datasets.BASE_URL.replace("http", "https"))
    with pytest.raises(DataError, match="proxy.*407") as raised:
        dataset("Wings")
    assert "secret" not in str(raised.value)


def test_an_r_file_with_two_tables(published):
    tables = {"kl_dyads": pd.DataFrame({"x": [1.5]}), "kl_households": pd.DataFrame({"x": [2.5]})}
    rdata.write_rda(published / "KosterLeckie.rda", tables)
    datasets.SHA256["KosterLeckie"] = hashlib.sha256((published / "KosterLeckie.rda").read_bytes()).hexdigest()
    assert list(dataset("KosterLeckie")) == list(tables)
    assert dataset("kl_households").to_dict("list") == {"x": [2.5]}


def test_no_connection(monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}/")
        with pytest.raises(DataError, match="no connection.*BAYESDSL_DATA"):
            dataset("Wings")


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert dataset("Wings").to_dict("list") == TABLE


def test_a_local_folder_replaces_the_download(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESDSL_DATA", str(tmp_path))
    with pytest.raises(DataError, match="has no Wings.csv"):
        dataset("Wings")
    (tmp_path / "Wings.csv").write_text("span\n9\n")
    assert dataset("wings").to_dict("list") == {"span": [9]}


def test_unknown_names(monkeypatch):
    monkeypatch.setattr(datasets, "SHA256", SHA256)
    assert len({name.casefold() for name in SHA256}) == 53
    with pytest.raises(DataError, match="did you mean 'WaffleDivorce'"):
        dataset("waffle_divorce")
    with pytest.raises(DataError, match="the datasets are .*Howell1"):
        dataset("zzz")
