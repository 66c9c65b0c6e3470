"""Prediction: the mixture over draws, in float64 and in chunks of rows and draws."""
