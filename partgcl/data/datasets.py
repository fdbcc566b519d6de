"""Loads public datasets by name, downloading each into the cache on first use."""

import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from partgcl.data.feature_matrix import build_edgeless_graph
from partgcl.data.formats import planetoid
from partgcl.data.graph import Graph
from partgcl.errors import InputError
from partgcl.runtime.files import get_cache_directory, translate_parse_errors
from partgcl.runtime.progress import is_progress_visible, logger

SKLEARN_DATASET_NAMES = ("wine", "cancer", "digits", "20news")
_NEWSGROUPS_VOCABULARY_SIZE = 5000
_DOWNLOAD_CHUNK_BYTES = 1 << 16
_DOWNLOAD_TIMEOUT_SECONDS = 30

_OGB_URL = "https://snap.stanford.edu/ogb/data/nodeproppred"
_PLANETOID_URL = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_DGL_URL = "https://data.dgl.ai/dataset"
_GNN_BENCHMARK_URL = "https://github.com/shchur/gnn-benchmark/raw/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz"
_SCGC_URL = "https://github.com/yueliu1999/SCGC/raw"


def _list_planetoid_urls(name: str) -> list[str]:
    return [f"{_PLANETOID_URL}/ind.{name}.{suffix}" for suffix in planetoid.FILE_SUFFIXES]


DATASET_URLS = {
    "ogbn-arxiv": [f"{_OGB_URL}/arxiv.zip"],
    "ogbn-products": [f"{_OGB_URL}/products.zip"],
    "cora": _list_planetoid_urls("cora"),
    "citeseer": _list_planetoid_urls("citeseer"),
    "pubmed": _list_planetoid_urls("pubmed"),
    "reddit": [f"{_DGL_URL}/reddit.zip"],
    "ppi": [f"{_DGL_URL}/ppi.zip"],
    "amap": [f"{_GNN_BENCHMARK_URL}/amazon_electronics_photo.npz"],
    "bat": [f"{_SCGC_URL}/436875d0bd99a25894d52d65b5637f5180d9cacb/dataset/bat.zip"],
    "eat": [f"{_SCGC_URL}/436875d0bd99a25894d52d65b5637f5180d9cacb/dataset/eat.zip"],
    "uat": [f"{_SCGC_URL}/2853186699bd74100d91695098d684ae6dab7e7c/dataset/uat.zip"],
}
SHA256_BY_FILE_NAME = {
    "arxiv.zip": "49f85c801589ecdcc52cfaca99693aaea7b8af16a9ac3f41dd85a5f3193fe276",
    "ppi.zip": "1f5b2b09ac0f897fa6aa1338c64ab75a5473674cbba89380120bede8cddb2a6a",
    "reddit.zip": "9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf",
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
    "ind.pubmed.x": "fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33",
    "ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
}
"""The checksums of downloads, also from a mirror. A file that is not listed is not verified."""


def load_named_graph(name: str) -> Graph:
    """Read the dataset ``name``, a key of ``DATASET_URLS``, from the cache. Download it if it is not cached."""
    directory = get_cache_directory("datasets") / name
    urls_by_file_name = {url.rpartition("/")[2]: url for url in DATASET_URLS[name]}
    file_names = list(urls_by_file_name)
    if directory.is_dir() and any(directory.iterdir()):
        try:
            return _read_downloaded_files(directory, file_names)
        except InputError as error:
            raise InputError(f"{error} Delete {directory} to download {name} again.") from error
    try:
        return _download_dataset(name, urls_by_file_name, directory)
    except (OSError, InputError) as error:  # the exceptions of requests subclass OSError
        files = DATASET_URLS[name][0] if len(file_names) == 1 else f"{', '.join(file_names)} from {_PLANETOID_URL}"
        raise InputError(
            f"Could not download {name}: {str(error).rstrip('.')}. "
            f"To download it manually, save {files} in {directory}."
        ) from error


def _download_dataset(name: str, urls_by_file_name: dict[str, str], directory: Path) -> Graph:
    """Download and read a dataset. ``directory`` is created only after every file has been downloaded and parsed."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=f".{name}-") as temporary_directory:
        staging_directory = Path(temporary_directory, name)
        staging_directory.mkdir()
        logger.info(f"download   {name} into {directory}")
        mirror_url = os.environ.get("PARTGCL_MIRROR", "").rstrip("/")
        for file_name, url in urls_by_file_name.items():
            _download_file(f"{mirror_url}/{file_name}" if mirror_url else url, staging_directory / file_name)
        graph = _read_downloaded_files(staging_directory, list(urls_by_file_name))
        for archive_path in staging_directory.glob("*.zip"):
            archive_path.unlink()
        with suppress(OSError):  # a concurrent process has already cached the dataset
            staging_directory.replace(directory)
        return graph


def _download_file(url: str, path: Path) -> None:
    import pooch

    downloader = pooch.HTTPDownloader(
        progressbar=is_progress_visible(), chunk_size=_DOWNLOAD_CHUNK_BYTES, timeout=_DOWNLOAD_TIMEOUT_SECONDS
    )
    downloader(url, str(path), None)
    expected_hash = SHA256_BY_FILE_NAME.get(path.name)
    actual_hash = expected_hash and pooch.file_hash(str(path), "sha256")
    if actual_hash != expected_hash:
        raise InputError(f"the SHA-256 of {url} is {actual_hash}, but {expected_hash} is expected.")


def _read_downloaded_files(directory: Path, file_names: list[str]) -> Graph:
    from partgcl.data.formats.directory import find_readers, read_directory
    from partgcl.data.formats.npz import read_npz

    first_path = directory / file_names[0]
    if first_path.suffix == ".npz":
        return read_npz(first_path)
    extracted_directory = directory / "unpacked"
    if first_path.suffix == ".zip" and first_path.is_file() and not extracted_directory.exists():
        _extract_zip_atomically(first_path, extracted_directory)
    for candidate in [directory, *sorted(directory.glob("*/")), *sorted(extracted_directory.glob("*/"))]:
        if find_readers(candidate):
            return read_directory(candidate)
    return read_directory(directory)


def _extract_zip_atomically(archive_path: Path, output_directory: Path) -> None:
    with (
        translate_parse_errors(archive_path, "a zip archive"),
        tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory,
    ):
        staging_directory = Path(temporary_directory, "staging")
        with zipfile.ZipFile(archive_path) as archive:
            archive.extractall(staging_directory)
        staging_directory.replace(output_directory)


def load_sklearn_dataset(name: str) -> Graph:
    """Return a scikit-learn dataset as a graph without edges. ``20news`` is downloaded once; the others are bundled."""
    from sklearn import datasets

    if name != "20news":
        loaders = {"wine": datasets.load_wine, "cancer": datasets.load_breast_cancer, "digits": datasets.load_digits}
        x, y = loaders[name](return_X_y=True)
        return build_edgeless_graph(x, y)
    from sklearn.feature_extraction.text import CountVectorizer

    try:
        texts, y = datasets.fetch_20newsgroups(subset="all", remove=("headers", "footers", "quotes"), return_X_y=True)
    except OSError as error:
        raise InputError(f"scikit-learn could not download 20news: {error}.") from error
    word_counts = CountVectorizer(max_features=_NEWSGROUPS_VOCABULARY_SIZE, stop_words="english").fit_transform(texts)
    return build_edgeless_graph(word_counts, y)
