"""Tests dataset downloads against a loopback HTTP server."""

import hashlib
import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from support.format_files import ADJACENCY, FEATURES, LABELS, save_gnn_benchmark, save_planetoid
from support.helpers import SHARED_DATA_DIRECTORY, requires_shared_data

import partgcl
from partgcl import InputError
from partgcl.data import read_graph
from partgcl.data.datasets import DATASET_URLS, SHA256_BY_FILE_NAME

SERVER_ROOT = Path("server_root")
TRUNCATED_RESPONSE_BYTES = 20


class RecordingRequestHandler(SimpleHTTPRequestHandler):
    """Serves files, records their paths, and truncates them if ``server.is_truncating`` is set."""

    def copyfile(self, source, output):
        self.server.requested_paths.append(self.path)
        output.write(source.read(TRUNCATED_RESPONSE_BYTES if self.server.is_truncating else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror_server(monkeypatch):
    SERVER_ROOT.mkdir()
    handler = partial(RecordingRequestHandler, directory=SERVER_ROOT.resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requested_paths = []
        server.is_truncating = False
        monkeypatch.setenv("PARTGCL_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def get_served_path(url):
    return SERVER_ROOT / url.rpartition("/")[2]


def publish_dataset(name, monkeypatch):
    """Write a dataset with two edges to ``SERVER_ROOT`` in the layout of ``name``, and register its checksums."""
    path = get_served_path(DATASET_URLS[name][0])
    if path.name.startswith("ind."):
        save_planetoid(SERVER_ROOT, name)
    elif name == "amap":
        save_gnn_benchmark(path)
    else:
        write_archive_contents(Path("archive_root"), name)
        shutil.make_archive(str(path.with_suffix("")), "zip", "archive_root")
    for path in SERVER_ROOT.iterdir():
        if path.name in SHA256_BY_FILE_NAME:
            monkeypatch.setitem(SHA256_BY_FILE_NAME, path.name, hashlib.sha256(path.read_bytes()).hexdigest())


def write_archive_contents(archive_root, name):
    directory = archive_root if name in ("reddit", "ppi") else archive_root / name
    (directory / "raw").mkdir(parents=True)
    if name.startswith("ogbn"):
        (directory / "raw" / "edge.csv").write_text("0,1\n1,2\n")
    elif name == "reddit":
        sp.save_npz(directory / "reddit_graph.npz", ADJACENCY.tocoo())
        np.savez(directory / "reddit_data.npz", feature=FEATURES, label=LABELS, node_types=[1, 1, 2, 3])
    elif name == "ppi":
        for subset, source, target in (("train", 0, 1), ("valid", 0, 1), ("test", 1, 1)):
            links = [{"source": source, "target": target}]
            (directory / f"{subset}_graph.json").write_text(json.dumps({"links": links}))
            np.save(directory / f"{subset}_feats.npy", FEATURES[:2])
            np.save(directory / f"{subset}_labels.npy", np.eye(2))
    else:
        np.save(directory / f"{name}_adj.npy", ADJACENCY.toarray())


@pytest.mark.parametrize("name", DATASET_URLS)
def test_named_dataset_is_downloaded_once(name, mirror_server, monkeypatch):
    publish_dataset(name, monkeypatch)
    assert read_graph(name).num_edges == 2
    assert read_graph(name.upper()).num_edges == 2
    assert len(mirror_server.requested_paths) == len(DATASET_URLS[name])


@pytest.mark.parametrize("failure", ["not_found", "truncated", "html_response"])
@pytest.mark.parametrize("name", ["bat", "cora"])
def test_failed_download_leaves_cache_empty_and_manual_download_works(name, failure, mirror_server, monkeypatch):
    publish_dataset(name, monkeypatch)
    shutil.copytree(SERVER_ROOT, "manual_download")
    last_path = get_served_path(DATASET_URLS[name][-1])
    if failure == "not_found":
        last_path.unlink()
    elif failure == "truncated":
        mirror_server.is_truncating = True
    else:
        last_path.write_text("<html>Log in</html>")
    with pytest.raises(InputError, match=f"manually, save .*https.* in .*cache/datasets/{name}"):
        read_graph(name)
    assert not list(Path("cache/datasets").iterdir())
    shutil.copytree("manual_download", f"cache/datasets/{name}")
    assert read_graph(name).num_edges == 2


@pytest.mark.parametrize("name", ["cora", "ppi"])
def test_checksum_mismatch_is_rejected_and_not_cached(name, mirror_server, monkeypatch):
    publish_dataset(name, monkeypatch)
    with get_served_path(DATASET_URLS[name][-1]).open("ab") as file:
        file.write(b"\n")  # the file remains readable
    with pytest.raises(InputError, match="SHA-256"):
        read_graph(name)
    assert not list(Path("cache/datasets").iterdir())


def test_github_urls_are_pinned_and_each_checksum_belongs_to_one_url():
    urls = [url for dataset_urls in DATASET_URLS.values() for url in dataset_urls]
    assert all(re.search("/raw/[0-9a-f]{40}/", url) for url in urls if "github.com" in url)
    file_names = [url.rpartition("/")[2] for url in urls]
    for file_name, checksum in SHA256_BY_FILE_NAME.items():
        assert file_names.count(file_name) == 1
        assert re.fullmatch("[0-9a-f]{64}", checksum)


@requires_shared_data
@pytest.mark.parametrize(("name", "expected_arc_count"), [("cora", 10_556), ("citeseer", 9104)])
def test_published_planetoid_files_pass_verification(name, expected_arc_count, mirror_server):
    for path in (SHARED_DATA_DIRECTORY / "raw" / "planetoid").iterdir():
        shutil.copyfile(path, SERVER_ROOT / path.name)
    assert partgcl.load(name).num_edges == expected_arc_count
