"""Find the table in a file as an instrument or a person saved it, and pick the points to fit.

`reader` tells the format, each format lists its tables as `candidates`, and one of them is loaded.
- `formats` are read by their specifications, and `arrays` are already typed.
- Other text, and a `workbook` written out as text, passes through `lines`, `separators`, `blocks`,
  `layout` and `assembly`, with `bulk` parsing most of a large file. `aligned`, `sideways`, `wrapped` and
  `sweeps` each know one way in which numbers may stand, and `codes` finds those that mean no value.
- `selection` picks points from the `table`, by the `defaults` and `pairs`. `account` tells it all in words.
"""

from gradfit.io.reader import read
from gradfit.io.selection import Selection, select
from gradfit.io.table import Table

__all__ = ["Selection", "Table", "read", "select"]
