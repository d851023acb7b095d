"""Find the table in a file as an instrument or a person saved it, and pick the points to fit."""

from gradfit.data.files.reader import read
from gradfit.data.files.selection import Selection, select
from gradfit.data.files.table import Table

__all__ = ["Selection", "Table", "read", "select"]
