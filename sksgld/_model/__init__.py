"""The model: terms and a likelihood, and the posterior that joins them to the data.

Tensors put the chain first and the row last: positions are (chain, parameter), inputs are
(feature, row) and outputs are (chain, output, row).
"""
