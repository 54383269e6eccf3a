"""Model folders, and the predictor that runs them."""
