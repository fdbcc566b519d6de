"""Seeded random operands for the products with a sparse matrix in coordinate format."""

import torch

ROW_COUNT = 11
COLUMN_COUNT = 7


def make_coo_operands(entry_count, width, dtype=torch.float32):
    """Return unsorted rows, columns and values [E] with duplicates and zeros, and a dense operand for each axis.

    No tensor is contiguous.
    """
    generator = torch.Generator().manual_seed(0)
    rows = torch.randint(ROW_COUNT, (entry_count, 2), generator=generator)[:, 0]
    columns = torch.randint(COLUMN_COUNT, (entry_count, 2), generator=generator)[:, 0]
    values = torch.randn(entry_count, 2, generator=generator).relu().to(dtype)[:, 0]
    a, b = torch.randn(width, ROW_COUNT + COLUMN_COUNT, generator=generator).to(dtype).T.split(ROW_COUNT)
    return rows, columns, values, a, b
