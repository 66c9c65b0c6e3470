"""Kinds of column, one a file."""

from sksgld._input.encoders.base import ColumnEncoder
from sksgld._input.encoders.categories import Categories
from sksgld._input.encoders.dates import Dates
from sksgld._input.encoders.durations import Durations
from sksgld._input.encoders.numbers import Numbers

#: A column goes to the first kind that claims it.
KINDS: list[type[ColumnEncoder]] = [Durations, Dates, Categories, Numbers]
