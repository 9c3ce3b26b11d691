"""Users' data on its way in: the background, the explained rows, and mixtures of the two."""

from nearshap._data.background import Background, Column, Groups
from nearshap._data.rows import Cells, Rows

__all__ = ["Background", "Cells", "Column", "Groups", "Rows"]
