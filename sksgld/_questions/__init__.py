"""Totals and effects: quantities of many rows, computed in each posterior draw."""
