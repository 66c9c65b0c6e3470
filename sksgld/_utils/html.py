"""Small tables for notebooks. All text is escaped here."""

from collections.abc import Iterable
from html import escape

# The classes keep MathJax from reading the text between two dollar signs as a formula.
_BOX = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
_LEFT = 'style="text-align: left; vertical-align: top"'


def named_rows(rows: Iterable[tuple[str, str]]) -> str:
    """Return a table of names and their texts."""
    cells = (f"<tr><th {_LEFT}>{escape(n)}</th><td {_LEFT}>{escape(t)}</td></tr>" for n, t in rows)
    return f"<table>{''.join(cells)}</table>"


def folded(title: str, table: str) -> str:
    """Return a table that a click on its title opens."""
    return f"<details><summary>{escape(title)}</summary>{table}</details>"


def boxed(title: str, *tables: str) -> str:
    """Put tables, whose own text is escaped already, under a title."""
    return _BOX.format(f"<p><b>{escape(title)}</b></p>{''.join(tables)}")
