"""Kinds of column, one a file."""

from sksgld._input.encoders.base import ColumnEncoder
from sksgld._input.encoders.categories import Categories
from sksgld._input.encoders.dates import Dates
from sksgld._input.encoders.durations import Durations
from sksgld._input.encoders.grades import Grades
from sksgld._input.encoders.numbers import Numbers
from sksgld._input.encoders.open_ends import OpenNumbers

#: A column goes to the first kind that claims it.
KINDS: list[type[ColumnEncoder]] = [Durations, Dates, OpenNumbers, Grades, Categories, Numbers]
