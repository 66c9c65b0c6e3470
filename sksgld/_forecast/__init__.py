"""What a fit learns about forecasting, by testing itself on its own past."""
