"""The network of Wang and Koniusz's first paper: its targets, streams, weights and training."""
