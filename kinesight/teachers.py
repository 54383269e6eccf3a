"""What each teacher is asked to look for. The code that looks is in `kinesight_worker.teachers`.

A teacher's observations are arrays of two lengths. `frames` holds the J ticks it looked at, and
`counts` how many things it found at each. Every other array has one row per thing kept, and `tick`
says when it was seen. Places are fractions of the frame's width and height.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from kinesight.clips import TICKS_PER_SECOND
from kinesight.specs import Spec, Weights

Rate = Annotated[float, Field(gt=0, le=TICKS_PER_SECOND)]
Side = Annotated[int, Field(ge=32, le=1600)]

RESNET18 = Weights(
    repository="timm/resnet18.a1_in1k", revision="491b427b45c94c7fb0e78b5474cc919aff584bbf"
)


class TeacherSpec(Spec):
    family: ClassVar[Literal["odf", "sdf", "idt", "off", "pose", "thumbnails"]]
    # How many ticks before its own a row reaches back.
    history: ClassVar[int] = 0

    @property
    def title(self) -> str:
        """Names the teacher's stream and its arrays in an .npz."""
        return f"{self.family}_{self.name}"

    @property
    def needs(self) -> "TeacherSpec | None":
        """The detector whose person boxes this teacher starts from."""
        return None


class BoxSpec(TeacherSpec):
    """Rows: `box` (x0, y0, x1, y1), `label` (0 to 170), `confidence`, and of the cropped box the
    best ImageNet classes (`imagenet_class`, `imagenet_score`) and pooled `features`."""

    family = "odf"
    frames_per_second: Rate = 1.0
    classifier: Weights = RESNET18
    crop_side: Side = 96


class DetectorSpec(BoxSpec):
    min_confidence: float = Field(0.5, ge=0, le=1)
    max_boxes: PositiveInt = 5
    # Frames keep their shape, and are scaled to the area of a 4:3 frame of this height.
    frame_side: Side = 240


class Detector(DetectorSpec):
    """An object detector from Hugging Face that was trained on COCO."""

    name: Literal["detector"] = "detector"
    weights: Weights = Weights(
        repository="facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    )

    @property
    def title(self) -> str:
        return f"odf_{self.weights.repository.rpartition('/')[2]}"


AnyDetector = Detector


class Attention(TeacherSpec):
    """Where a vision transformer's class token looks. Rows: `map`, summing to 1."""

    family = "sdf"
    name: Literal["attention"] = "attention"
    weights: Weights = Weights(
        repository="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056"
    )
    frames_per_second: Rate = 1.0
    frame_side: Side = 126


class FlowSpec(TeacherSpec):
    # The people that this detector finds are kept out of the estimate of the camera's motion.
    people: AnyDetector | None = None
    history = 1

    @property
    def needs(self) -> TeacherSpec | None:
        return self.people


class MotionSaliency(FlowSpec):
    """How fast things move, less the camera's motion. Rows: `map`, in pixels per 1/30 s."""

    family = "sdf"
    name: Literal["motion_saliency"] = "motion_saliency"
    map_size_wh: tuple[Side, Side] = (48, 32)

    @property
    def title(self) -> str:
        return "sdf_motion"


class Trajectories(FlowSpec):
    """Improved dense trajectories, each dated by its end. Rows: `descriptor` (426), `path`
    (16, 2), and `weight`, the number of trajectories that the row stands for."""

    family = "idt"
    history = 8
    name: Literal["trajectories"] = "trajectories"
    kept_per_second: PositiveInt = 500
    seed: int = 0

    @property
    def title(self) -> str:
        return "idt"


class Thumbnails(TeacherSpec):
    """Rows: `jpeg`, padded to one length, and its true `length`."""

    family = "thumbnails"
    name: Literal["thumbnails"] = "thumbnails"
    frames_per_second: Rate = 0.5
    frame_side: Side = 144


Teacher = Annotated[
    Detector | Attention | MotionSaliency | Trajectories, Field(discriminator="name")
]

DETR = Detector()
ATTENTION = Attention()
MOTION_SALIENCY = MotionSaliency()
TRAJECTORIES = Trajectories()
THUMBNAILS = Thumbnails()
