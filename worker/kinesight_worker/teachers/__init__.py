"""The teachers. To add one: a Spec in `kinesight.specs.teachers`, a file here, and a line below."""

from collections.abc import Callable
from typing import Any

from kinesight.settings import Settings
from kinesight.specs import teachers as specs
from kinesight_worker.teachers.attention import AttentionTeacher
from kinesight_worker.teachers.detector import DetectorTeacher
from kinesight_worker.teachers.flow_features import FlowFeatureTeacher
from kinesight_worker.teachers.motion_saliency import MotionSaliencyTeacher
from kinesight_worker.teachers.onnx_saliency import OnnxSaliencyTeacher
from kinesight_worker.teachers.person_actions import PersonActionTeacher
from kinesight_worker.teachers.person_views import PersonViewTeacher
from kinesight_worker.teachers.pose import PoseTeacher
from kinesight_worker.teachers.protocol import Teacher
from kinesight_worker.teachers.snippets import SnippetTeacher
from kinesight_worker.teachers.thumbnails import ThumbnailTeacher
from kinesight_worker.teachers.torchvision_detector import TorchvisionTeacher
from kinesight_worker.teachers.trajectories import TrajectoryTeacher
from kinesight_worker.teachers.whole_frame import WholeFrameTeacher

_TEACHERS: dict[type[specs.TeacherSpec], Callable[[Any, Settings], Teacher]] = {
    specs.Attention: AttentionTeacher,
    specs.Detector: DetectorTeacher,
    specs.FlowFeatures: FlowFeatureTeacher,
    specs.MotionSaliency: MotionSaliencyTeacher,
    specs.OnnxSaliency: OnnxSaliencyTeacher,
    specs.PersonActions: PersonActionTeacher,
    specs.PersonViews: PersonViewTeacher,
    specs.Pose: PoseTeacher,
    specs.Snippets: SnippetTeacher,
    specs.Thumbnails: ThumbnailTeacher,
    specs.TorchvisionDetector: TorchvisionTeacher,
    specs.Trajectories: TrajectoryTeacher,
    specs.WholeFrame: WholeFrameTeacher,
}


def create_teacher(spec: specs.TeacherSpec, settings: Settings) -> Teacher:
    """Cheap: a teacher loads its networks when it first needs them."""
    return _TEACHERS[type(spec)](spec, settings)
