"""Improved dense trajectories (Wang and Schmid, 2013). See docs/trajectories.md."""

from kinesight_worker.trajectories.extract import extract_trajectories, save_trajectories
from kinesight_worker.trajectories.motion import FlowEstimator, Motion
from kinesight_worker.trajectories.row import DESCRIPTOR, PARTS, ROW_LENGTH
from kinesight_worker.trajectories.tracker import Tracker

__all__ = [
    "DESCRIPTOR",
    "PARTS",
    "ROW_LENGTH",
    "FlowEstimator",
    "Motion",
    "Tracker",
    "extract_trajectories",
    "save_trajectories",
]
