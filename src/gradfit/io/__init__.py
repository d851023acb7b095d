"""Find the table in a file as an instrument or a person saved it, and pick the points to fit.

`reader` tells the format. Text, and a `workbook` written out as text, pass through `lines`, `grid`, `blocks`,
`layout` and `assembly`, with `bulk` parsing most of a large file. `selection` picks points from the `table`.
"""

from gradfit.io.reader import read
from gradfit.io.selection import Selection, select
from gradfit.io.table import Table

__all__ = ["Selection", "Table", "read", "select"]
