"""Times reading the graph's edges from a CSV file, beside pyarrow."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from cases import Case
from measure import measure_median_seconds
from table import Row

from partgcl.data import read_graph


def read_and_sort_edges(path: Path) -> pa.Table:
    return pyarrow.csv.read_csv(path).sort_by([("source", "ascending"), ("target", "ascending")])


def measure_rows(case: Case) -> Iterator[Row]:
    edge_index = np.random.default_rng(0).permutation(case.graph.edge_index, axis=1)
    columns_by_id_type = {
        "numbers": 7 * edge_index + 1,  # not contiguous, so that they must be remapped
        "names": [pc.binary_join_element_wise("user", pa.array(ids).cast(pa.string()), "") for ids in edge_index],
    }
    write_options = pyarrow.csv.WriteOptions(quoting_style="none")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "edges.csv")
        for id_type, columns in columns_by_id_type.items():
            pyarrow.csv.write_csv(pa.table(list(columns), ["source", "target"]), path, write_options)
            peer_seconds, seconds, parsing_seconds = measure_median_seconds(
                [partial(read, path) for read in (read_and_sort_edges, read_graph, pyarrow.csv.read_csv)]
            )
            name = f"reading edges between {id_type}"
            yield Row(
                name, "pyarrow's reader and sort", peer_seconds, seconds, parsing_seconds, "the floor only parses"
            )
