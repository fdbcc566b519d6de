"""Products with a sparse matrix in coordinate format, with fixed shapes and without reading a value on the host."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from partgcl.errors import InputError
from partgcl.runtime.kernel_check import Example, KernelCheck

_CHUNK_ELEMENT_COUNT = 1 << 22  # the dense rows that one chunk of entries gathers: 17 MB in float32
_EXAMPLE_ENTRY_COUNT = 50
_EXAMPLE_ROW_COUNT = 7


def multiply_coo(rows: Tensor, columns: Tensor, values: Tensor, x: Tensor, row_count: int) -> Tensor:
    """Return ``out`` [row_count, D] with ``out[rows[e]] += values[e] * x[columns[e]]``, without a gradient.

    The result has the dtype of ``x``. Sums are accumulated in float32 or wider.

    Args:
        rows: Indices [E] in ``0..row_count-1``, in any order. Duplicate entries are summed.
        columns: Indices [E] in ``0..N-1``.
        values: The entries [E]. Zeros are padding, and are skipped even if their row of ``x`` is not finite.
        x: The dense operand [N, D].
        row_count: The number of rows of the sparse matrix.
    """
    _check_entries(rows, columns, values)
    # The kernel adds in no fixed order, whereas index_add_ has a deterministic mode.
    use_kernel = not torch.are_deterministic_algorithms_enabled() and _can_use_kernel(_MULTIPLY_CHECK, rows, x)
    return _select_multiply(use_kernel)(rows, columns, values.detach(), x.detach(), row_count).to(x.dtype)


def compute_coo_dots(rows: Tensor, columns: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return the dot products [E] of ``a[rows[e]]`` and ``b[columns[e]]``, without a gradient.

    The result has the dtype of ``a``. Sums are accumulated in float32 or wider.

    Args:
        rows: Indices [E] in ``0..M-1``, in any order.
        columns: Indices [E] in ``0..N-1``.
        a: [M, D].
        b: [N, D].
    """
    _check_entries(rows, columns)
    if a.size(1) != b.size(1):
        raise InputError(f"a and b must have the same number of columns, not {a.size(1)} and {b.size(1)}.")
    return _select_dots(_can_use_kernel(_DOTS_CHECK, rows, a))(rows, columns, a.detach(), b.detach()).to(a.dtype)


def _check_entries(*tensors: Tensor) -> None:
    shapes = [list(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != 1 or any(shape != shapes[0] for shape in shapes):
        raise InputError(f"The indices and values of a sparse matrix must have the same shape [E], not {shapes}.")


def _can_use_kernel(check: KernelCheck, rows: Tensor, x: Tensor) -> bool:
    return len(rows) > 0 and x.numel() > 0 and check.can_run(x, x.dtype, x.size(1))


def _select_multiply(use_kernel: bool) -> Callable[..., Tensor]:
    if not use_kernel:
        return _multiply_in_chunks
    from partgcl.ops.kernels.coo_matmul import launch_multiply_kernel

    return launch_multiply_kernel


def _select_dots(use_kernel: bool) -> Callable[..., Tensor]:
    if not use_kernel:
        return _compute_dots_in_chunks
    from partgcl.ops.kernels.coo_matmul import launch_dots_kernel

    return launch_dots_kernel


def _multiply_in_chunks(rows: Tensor, columns: Tensor, values: Tensor, x: Tensor, row_count: int) -> Tensor:
    out = x.new_zeros(row_count, x.size(1), dtype=torch.promote_types(x.dtype, torch.float32))
    for entries in _iter_chunks(len(rows), x.size(1)):
        factors = values[entries, None]
        terms = x.index_select(0, columns[entries]).to(out.dtype).mul_(factors)
        out.index_add_(0, rows[entries], terms.masked_fill_(factors == 0, 0))
    return out


def _compute_dots_in_chunks(rows: Tensor, columns: Tensor, a: Tensor, b: Tensor) -> Tensor:
    out = a.new_empty(len(rows), dtype=torch.promote_types(a.dtype, torch.float32))
    for entries in _iter_chunks(len(rows), a.size(1)):
        terms = a.index_select(0, rows[entries]).to(out.dtype).mul_(b.index_select(0, columns[entries]))
        torch.sum(terms, dim=1, out=out[entries])
    return out


def _iter_chunks(entry_count: int, width: int) -> Iterator[slice]:
    chunk_size = max(1, _CHUNK_ELEMENT_COUNT // max(width, 1))
    return (slice(start, start + chunk_size) for start in range(0, entry_count, chunk_size))


def _run_multiply_example(example: Example, dtype: torch.dtype, width: int) -> list[Tensor]:
    rows, columns = example.draw_integers(_EXAMPLE_ROW_COUNT, 2, _EXAMPLE_ENTRY_COUNT)
    values = example.draw_floats(_EXAMPLE_ENTRY_COUNT).relu()
    x = example.draw_floats(_EXAMPLE_ROW_COUNT, width, dtype=dtype)
    return [_select_multiply(example.use_kernel)(rows, columns, values, x, _EXAMPLE_ROW_COUNT)]


def _run_dots_example(example: Example, dtype: torch.dtype, width: int) -> list[Tensor]:
    rows, columns = example.draw_integers(_EXAMPLE_ROW_COUNT, 2, _EXAMPLE_ENTRY_COUNT)
    a, b = (example.draw_floats(_EXAMPLE_ROW_COUNT, width, dtype=dtype) for _ in range(2))
    return [_select_dots(example.use_kernel)(rows, columns, a, b)]


_MULTIPLY_CHECK = KernelCheck("multiply_coo", _run_multiply_example)
_DOTS_CHECK = KernelCheck("compute_coo_dots", _run_dots_example)
