"""Kinds of column, one a file."""

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.categories import Categories
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.durations import Durations
from sksgld._table.columns.grades import Grades
from sksgld._table.columns.numbers import Numbers
from sksgld._table.columns.open_ends import OpenNumbers
from sksgld._table.columns.texts import Text

#: A column goes to the first kind that claims it.
KINDS: list[type[ColumnEncoder]] = [
    Text,
    Durations,
    Dates,
    OpenNumbers,
    Grades,
    Categories,
    Numbers,
]
