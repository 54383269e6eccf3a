"""Reads the labels that users already have, and checks them against their videos."""

from kinesight.labels.native import write_labels
from kinesight.labels.read import read_labels
from kinesight.labels.rows import LabelSet, Problem, Row

__all__ = ["LabelSet", "Problem", "Row", "read_labels", "write_labels"]
