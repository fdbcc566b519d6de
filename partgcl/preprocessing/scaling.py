"""Scales each feature column according to its type.

There are three column types: *amounts* (continuous values), *indicators* (0 or 1), and *terms* (the counts of a bag
of words).
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.data.checks import Features
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, split_row_chunks

MAX_SPARSE_DENSITY = 0.1
"""Above this fraction of non-zeros, a dense matrix multiplication is faster than a sparse one."""
_MIN_VOCABULARY_SIZE = 100
_SAMPLE_ENTRIES = 1 << 20
_MIN_SAMPLE_ROWS = 256
_ORIGIN_SAMPLE_ROWS = 16
_TERM_QUANTILE = 0.99
"""Term counts stay nearly linear up to this quantile, and grow logarithmically beyond it."""
_CENTERED_TERM_SCALE = 3.0
"""Multiplies centered terms, which are small relative to the weight decay. It was chosen on validation accuracy."""
_MIN_LINEAR_TO_LOG_VARIANCE_RATIO = 4
_UNIT_RANK_DIVISOR = 10
"""An amount's unit is the 10% quantile of its non-zero magnitudes."""
_MIN_UNIT = 1e-37
_TAIL_RANK_DIVISOR = 20
"""Each tail holds 5% of the values."""
_FENCE_WIDTH = 0.75
"""Values are clipped at this multiple of the 5% to 95% range beyond that range: 4.1 deviations of a normal column."""
_MAX_FENCE = 1e18


def _make_empty_indices() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """A fitted transform of features. If it has no column indices, it is the identity.

    The output has the amounts, a column of ones if there are amounts, the indicators, and the terms. The ones keep
    a row's magnitude recoverable after L2 normalization.
    """

    amounts: np.ndarray = field(default_factory=_make_empty_indices)
    """Indices [A] of the columns that become z-scores."""
    indicators: np.ndarray = field(default_factory=_make_empty_indices)
    """Indices of the 0/1 columns that keep their values."""
    terms: np.ndarray = field(default_factory=_make_empty_indices)
    """Indices [T] of the columns that form a bag of words, whose rows become unit-length TF-IDF vectors."""
    unit: Any = None
    """float32 [A]: the divisor of each amount."""
    is_logarithmic: Any = None
    """bool [A]: whether ``asinh`` follows the division."""
    bounds: Any = None
    """float32 [2, A]: the clipping range after the division and ``asinh``."""
    moments: Any = None
    """float32 [2, A]: the mean and the standard deviation after clipping."""
    amount_divisor: float = 1.0
    """Divides the z-scores if there are terms, so that an amount has the magnitude of one non-zero term."""
    idf: Any = None
    """The inverse document frequencies [T]."""
    term_unit: float | None = None
    """Term counts become ``asinh(count / term_unit)``. None leaves them linear."""
    sparse_output: bool = False
    """Whether the output is in CSR format."""
    offset: Any = None
    """float32, one per column of a dense output: it is subtracted. None disables centering."""
    gain: float = 1.0
    """The scale factor that is applied after subtracting ``offset``."""

    def __call__(self, x: Features, allocator: ArrayAllocator = IN_MEMORY) -> Features:
        """Scale the features ``x`` [N, F]. ``allocator`` stores a dense result. The identity returns ``x`` itself."""
        is_identity = not self.get_output_slices()
        if isinstance(x, np.ndarray):
            allocator = replace(allocator, always_chunked=True)  # the transform makes several copies of its input
        return x if is_identity else allocator.map_row_chunks(self._transform_rows, x)

    def get_output_slices(self) -> dict[str, slice]:
        """Return the output columns of each column type that occurs."""
        columns_by_type = {"amounts": self.amounts, "indicators": self.indicators, "terms": self.terms}
        slices = {}
        start = 0
        for column_type, columns in columns_by_type.items():
            if not len(columns):
                continue
            slices[column_type] = slice(start, start + len(columns))
            start += len(columns)
            if column_type == "amounts":
                start += 1  # the column of ones
        return slices

    def _transform_rows(self, x: Features) -> Features:
        blocks: list[Features] = []
        if len(self.amounts):
            blocks.append(self._compute_z_scores(to_dense(_select_columns(x, self.amounts))))
            blocks.append(np.ones((x.shape[0], 1), np.float32))
        if len(self.indicators):
            blocks.append(_select_columns(x, self.indicators))
        if len(self.terms):
            blocks.append(self._compute_tfidf(_select_columns(x, self.terms)))
        if self.sparse_output:
            return sp.hstack([sp.csr_array(block) for block in blocks], format="csr", dtype=np.float32)
        output = np.hstack([to_dense(block) for block in blocks], dtype=np.float32)
        return output if self.offset is None else (output - self.offset) * np.float32(self.gain)

    def _compute_z_scores(self, amounts: np.ndarray) -> np.ndarray:
        mean, std = self.moments
        values = _compress_amounts(amounts, self.unit, self.is_logarithmic, self.bounds)
        values -= mean
        values /= std * np.float32(self.amount_divisor)
        return values

    def _compute_tfidf(self, counts: Features) -> sp.csr_array:
        matrix = sp.csr_array(counts, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        if self.term_unit is not None:
            matrix.data = np.arcsinh(matrix.data / self.term_unit)
        matrix.data *= self.idf[matrix.indices]
        norms = np.sqrt(matrix.power(2).sum(axis=1))
        matrix.data /= np.where(norms > 0, norms, 1).repeat(np.diff(matrix.indptr))
        return matrix.astype(np.float32)


def fit_scaler(x: Features) -> Scaler:
    """Infer the type of each column of ``x`` [N, F], and fit its transform. The storage format has no effect.

    Columns that are mostly zero or only 0 and 1 are terms if there are at least 100 of them. Otherwise the 0/1
    columns are indicators. All other columns are amounts.
    """
    row_count, column_count = x.shape
    nonzero_counts: Any = sum((chunk != 0).sum(axis=0) for chunk in split_row_chunks(x))
    one_counts = sum((chunk == 1).sum(axis=0) for chunk in split_row_chunks(x))
    is_binary = nonzero_counts == one_counts
    is_term = is_binary | (2 * nonzero_counts < row_count)
    if is_term.sum() < _MIN_VOCABULARY_SIZE:
        is_term[:] = False
    amounts = np.flatnonzero(~is_term & ~is_binary)
    indicators = np.flatnonzero(is_binary & ~is_term)
    terms = np.flatnonzero(is_term)

    parameters: dict[str, Any] = {}
    if len(amounts):
        parameters |= _fit_amounts(x, amounts)
    if len(terms):
        parameters |= _fit_terms(x, terms, nonzero_counts[terms])
    output_nonzero_count = nonzero_counts[is_term | is_binary].sum() + row_count * len(amounts)
    is_sparse = bool(output_nonzero_count < MAX_SPARSE_DENSITY * row_count * column_count)
    return Scaler(amounts=amounts, indicators=indicators, terms=terms, sparse_output=is_sparse, **parameters)


def fit_input_scaler(graph: Graph, rescale: bool, *, center_terms: bool = True) -> Scaler:
    """Return the transform from the graph's features to a model's input.

    Args:
        graph: A graph with features. If its ``preparation`` holds the scaler of a resumed run, that is returned.
        rescale: If False, the transform is the identity.
        center_terms: Whether to center the terms if the output is dense. Otherwise their mean dominates each row.
    """
    if not rescale:
        return Scaler()
    if graph.preparation and graph.preparation.fitted:
        return Scaler(**graph.preparation.fitted["scaler"])
    x = graph.require_features()
    scaler = fit_scaler(x)
    if not center_terms or scaler.sparse_output or not len(scaler.terms):
        return scaler
    offset = sum(scaler(chunk).sum(axis=0, dtype=np.float64) for chunk in split_row_chunks(x)) / x.shape[0]
    offset[: scaler.get_output_slices()["terms"].start] = 0
    return replace(scaler, offset=offset.astype(np.float32), gain=_CENTERED_TERM_SCALE)


def to_dense(x: Features, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
    """Return ``x`` as a NumPy array: itself if it is one, otherwise a copy that ``allocator`` stores."""
    return x if isinstance(x, np.ndarray) else allocator.map_row_chunks(lambda rows: rows.toarray(), x)


def _fit_terms(x: Features, columns: np.ndarray, document_counts: np.ndarray) -> dict[str, Any]:
    """Return the ``Scaler`` fields for the term ``columns``, which have ``document_counts`` [T] non-zeros."""
    row_count = x.shape[0]
    sample = sp.csr_array(_sample_rows(x, columns))
    term_unit = 1.0
    if sample.count_nonzero():
        term_unit = float(np.quantile(np.abs(sample.data[sample.data != 0]), _TERM_QUANTILE))
    terms_per_row = float(document_counts.sum()) / row_count
    return {
        "term_unit": term_unit,
        "idf": np.log((1 + row_count) / (1 + document_counts)) + 1,
        "amount_divisor": max(terms_per_row, 1) ** 0.5,
    }


def _fit_amounts(x: Features, columns: np.ndarray) -> dict[str, Any]:
    """Return the ``Scaler`` fields for the amount ``columns``.

    Each column's scale and clipping range are chosen on a sample of rows. Its moments are measured on all rows.
    """
    sample = to_dense(_sample_rows(x, columns))
    column_parameters = [_fit_amount_column(sample[:, index].astype(np.float64)) for index in range(len(columns))]
    unit, logarithmic_flags, low, high = np.array(column_parameters, np.float32).T
    compression = {"unit": unit, "is_logarithmic": logarithmic_flags > 0, "bounds": np.stack([low, high])}

    # Summing deviations from an approximate mean avoids cancellation in the variance.
    origin = _compress_amounts(sample[:_ORIGIN_SAMPLE_ROWS], **compression).mean(axis=0, dtype=np.float64)
    origin = origin.astype(np.float32)
    deviation_sums = np.zeros(len(columns))
    squared_deviation_sums = np.zeros(len(columns))
    for chunk in split_row_chunks(x):
        deviations = _compress_amounts(to_dense(_select_columns(chunk, columns)), **compression)
        deviations -= origin
        deviation_sums += deviations.sum(axis=0, dtype=np.float64)
        squared_deviation_sums += np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64)
    mean_deviation = deviation_sums / x.shape[0]
    std = np.sqrt((squared_deviation_sums / x.shape[0] - mean_deviation**2).clip(min=0))
    moments = np.array([origin + mean_deviation, np.where(std > 1e-12, std, 1)], np.float32)
    return compression | {"moments": moments}


def _fit_amount_column(values: np.ndarray) -> tuple[float, bool, float, float]:
    """Return a column's unit, whether it is heavy-tailed, and the two bounds of its clipping range.

    As in the Box-Cox test, the logarithmic scale is chosen by the Gaussian likelihood of the column, here after
    clipping. Counts and incomes pass the test; a normal or multimodal column with a few outliers does not.
    """
    values = np.sort(values)
    magnitudes = np.sort(np.abs(values[values != 0]))
    unit = max(magnitudes[len(magnitudes) // _UNIT_RANK_DIVISOR], _MIN_UNIT) if len(magnitudes) else 1.0
    linear = values / unit
    linear_fences = _compute_fences(linear)
    linear_variance = linear.clip(*linear_fences).var()
    logarithmic = np.arcsinh(linear)
    logarithmic_fences = _compute_fences(logarithmic)
    clipped = logarithmic.clip(*logarithmic_fences)
    jacobian = np.exp(2 * np.log(np.cosh(clipped)).mean())
    if _MIN_LINEAR_TO_LOG_VARIANCE_RATIO * clipped.var() * jacobian < linear_variance:
        return unit, True, *logarithmic_fences
    return unit, False, *linear_fences


def _compute_fences(sorted_values: np.ndarray) -> tuple[float, float]:
    """Return the range outside which a value is an outlier. A column that is 90% one value has no outliers."""
    tail_count = len(sorted_values) // _TAIL_RANK_DIVISOR
    low = sorted_values[tail_count]
    high = sorted_values[-1 - tail_count]
    margin = _FENCE_WIDTH * (high - low) or _MAX_FENCE
    return max(low - margin, -_MAX_FENCE), min(high + margin, _MAX_FENCE)


def _compress_amounts(
    values: np.ndarray, unit: np.ndarray, is_logarithmic: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Return a float32 copy of ``values`` [R, A] after the division, ``asinh`` and clipping that ``Scaler`` lists."""
    with np.errstate(over="ignore"):
        result = np.divide(values, unit, dtype=np.float32)
    if is_logarithmic.any():
        result[:, is_logarithmic] = np.arcsinh(result[:, is_logarithmic])
    return result.clip(*bounds, out=result)


def _sample_rows(x: Features, columns: np.ndarray) -> Features:
    sample_size = max(_SAMPLE_ENTRIES // len(columns), _MIN_SAMPLE_ROWS)
    if sample_size < x.shape[0]:
        x = x[np.sort(np.random.default_rng(0).choice(x.shape[0], sample_size, replace=False))]
    return _select_columns(x, columns)


def _select_columns(x: Features, columns: np.ndarray) -> Features:
    return x if len(columns) == x.shape[1] else x[:, columns]
