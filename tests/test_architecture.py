"""Checks the structure that docs/architecture.md describes, beyond import-linter's contracts."""

import re

import networkx as nx
import pytest
from support.helpers import ROOT


def test_no_modules_import_each_other_in_a_cycle():
    grimp = pytest.importorskip("grimp")
    imports = grimp.build_graph("partgcl", cache_dir=None)
    edges = [(name, other) for name in imports.modules for other in imports.find_modules_directly_imported_by(name)]
    assert len(edges) > 500
    assert [modules for modules in nx.strongly_connected_components(nx.DiGraph(edges)) if len(modules) > 1] == []


def test_every_source_path_in_the_architecture_page_exists():
    paths = re.findall(r"`([\w/]+\.py|[\w/]+/)`", (ROOT / "docs/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "partgcl" / path).exists()] == []
