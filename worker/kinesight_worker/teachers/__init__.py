"""The teachers. To add one: a Spec in `kinesight.teachers`, a file here, and a line below."""

from collections.abc import Callable
from typing import Any

from kinesight import teachers as specs
from kinesight.settings import Settings
from kinesight_worker.teachers.attention import AttentionTeacher
from kinesight_worker.teachers.detector import DetectorTeacher
from kinesight_worker.teachers.motion_saliency import MotionSaliencyTeacher
from kinesight_worker.teachers.protocol import Teacher
from kinesight_worker.teachers.thumbnails import ThumbnailTeacher
from kinesight_worker.teachers.trajectories import TrajectoryTeacher

_TEACHERS: dict[type[specs.TeacherSpec], Callable[[Any, Settings], Teacher]] = {
    specs.Attention: AttentionTeacher,
    specs.Detector: DetectorTeacher,
    specs.MotionSaliency: MotionSaliencyTeacher,
    specs.Thumbnails: ThumbnailTeacher,
    specs.Trajectories: TrajectoryTeacher,
}


def create_teacher(spec: specs.TeacherSpec, settings: Settings) -> Teacher:
    """Cheap: a teacher loads its networks when it first needs them."""
    return _TEACHERS[type(spec)](spec, settings)
