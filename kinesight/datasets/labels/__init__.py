"""Reads the labels that users already have, and checks them against their videos."""

from kinesight.datasets.labels.native import write_labels
from kinesight.datasets.labels.read import read_labels
from kinesight.datasets.labels.rows import LabelSet, Problem, Row

__all__ = ["LabelSet", "Problem", "Row", "read_labels", "write_labels"]
