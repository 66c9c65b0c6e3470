"""All that knows of earlier releases. A migration takes one released format to the next.

It maps plain data to plain data, with the constants of its own release written out. It calls no
current code, so nothing that is retuned later can reach it.
"""

from sksgld._storage.migrations import from_1, from_2, from_3

MIGRATIONS = {1: from_1.migrate, 2: from_2.migrate, 3: from_3.migrate}
#: For each argument that is newer than the first release, the value that acts as that release did.
OLD_BEHAVIOUR: dict[str, object] = {
    "weighting": "frequency",
    "categorical_features": "from_dtype",
    "backend": "torch",
    "bounds": "auto",
    "exposure": None,
    "unshrunk_features": None,
    "time": None,
    "text_features": None,
    "monotonic_cst": None,
}
