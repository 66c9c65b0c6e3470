"""The model: networks, priors, and the posterior that joins them to a likelihood.

Tensors put the chain first and the row last: positions are (chain, parameter), inputs are
(feature, row) and outputs are (chain, output, row).
"""
