"""Scores of test clips, and the metrics that follow from them."""
