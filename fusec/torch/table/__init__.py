"""The table from ATen ops to builder calls. Each module adds its rows as it is imported."""

from fusec.torch.table import elementwise, indexing, making, reductions, shapes
from fusec.torch.table.rows import Context, row_of

__all__ = ["Context", "elementwise", "indexing", "making", "reductions", "row_of", "shapes"]
