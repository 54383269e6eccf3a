"""What each teacher is asked to look for. The code that looks is in `kinesight_worker.teachers`.

A teacher's observations are arrays of two lengths. `frames` holds the J ticks it looked at, and
`counts` how many things it found at each. Every other array has one row per thing kept, and `tick`
says when it was seen. Places are fractions of the frame's width and height.
"""

import hashlib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import UsageError
from kinesight.specs.backbones import (
    DETR_CHECKPOINT,
    RESNET18,
    XCLIP,
    XCLIP_ONE_FRAME,
    BackboneSpec,
)
from kinesight.specs.base import Checkpoint, Spec

Rate = Annotated[float, Field(gt=0, le=TICKS_PER_SECOND)]
Side = Annotated[int, Field(ge=32, le=1600)]


class TeacherSpec(Spec):
    family: ClassVar[
        Literal["odf", "sdf", "idt", "person", "off", "pose", "thumbnails", "snippets"]
    ]
    # How many ticks before its own a row reaches back.
    history: ClassVar[int] = 0
    # Whether it keeps its pictures to the chunk's end, and so shares its detector's decoding.
    looks_last: ClassVar[bool] = False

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
    classifier: Checkpoint = RESNET18.weights
    crop_side: Side = 96


class DetectorSpec(BoxSpec):
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    max_boxes: PositiveInt = 5
    # Frames keep their shape, and are scaled to the area of a 4:3 frame of this height.
    frame_side: Side = 240


class Detector(DetectorSpec):
    """An object detector from Hugging Face that was trained on COCO."""

    name: Literal["detector"] = "detector"
    weights: Checkpoint = DETR_CHECKPOINT

    @property
    def title(self) -> str:
        return f"odf_{self.weights.repository.rpartition('/')[2]}"


class TorchvisionDetector(DetectorSpec):
    """One of torchvision's detectors, with its COCO weights."""

    name: Literal["torchvision_detector"] = "torchvision_detector"
    architecture: Literal[
        "fasterrcnn_resnet50_fpn",
        "fasterrcnn_resnet50_fpn_v2",
        "fasterrcnn_mobilenet_v3_large_fpn",
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        "fcos_resnet50_fpn",
        "retinanet_resnet50_fpn_v2",
    ] = "fasterrcnn_resnet50_fpn"
    frame_side: Side = 480

    @property
    def title(self) -> str:
        return f"odf_{self.architecture}"


AnyDetector = Annotated[Detector | TorchvisionDetector, Field(discriminator="name")]
DETR = Detector()


class WholeFrame(BoxSpec):
    """No detection: each sampled frame is one box."""

    name: Literal["whole_frame"] = "whole_frame"
    crop_side: Side = 224


class PersonActions(BoxSpec):
    """The largest people, each labelled with the action phrase that X-CLIP finds likeliest."""

    looks_last = True
    name: Literal["person_actions"] = "person_actions"
    people: AnyDetector = DETR
    max_people: PositiveInt = 2
    backbone: BackboneSpec = XCLIP.unframed

    @field_validator("backbone")
    @classmethod
    def _reads_text(cls, backbone: BackboneSpec) -> BackboneSpec:
        if backbone.name != "xclip" or backbone.separately:
            raise ValueError("only an xclip backbone that sees frames together can score phrases")
        return backbone

    @property
    def needs(self) -> TeacherSpec:
        return self.people


class PersonViews(TeacherSpec):
    """A backbone's view of the largest person in each frame that the detector saw, or of the
    whole frame if there is none. Rows: `features`."""

    family = "person"
    looks_last = True
    name: Literal["person_views"] = "person_views"
    people: AnyDetector = DETR
    backbone: BackboneSpec = XCLIP_ONE_FRAME.unframed

    @field_validator("backbone")
    @classmethod
    def _takes_stills(cls, backbone: BackboneSpec) -> BackboneSpec:
        if backbone.frames != 1:
            raise ValueError("it is shown one picture at a time, so it needs frames = 1")
        return backbone

    @property
    def title(self) -> str:
        return "odf_person"

    @property
    def needs(self) -> TeacherSpec:
        return self.people


class Pose(TeacherSpec):
    """A ViTPose model from Hugging Face. Rows: `keypoints` (joints, 3) of x, y and confidence."""

    family = "pose"
    name: Literal["pose"] = "pose"
    weights: Checkpoint
    people: AnyDetector = DETR
    max_people: PositiveInt = 2
    frames_per_second: Rate = 5.0

    @property
    def title(self) -> str:
        return "pose"

    @property
    def needs(self) -> TeacherSpec:
        return self.people


class Attention(TeacherSpec):
    """Where a vision transformer's class token looks. Rows: `map`, summing to 1."""

    family = "sdf"
    name: Literal["attention"] = "attention"
    weights: Checkpoint = Checkpoint(
        repository="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056"
    )
    frames_per_second: Rate = 1.0
    frame_side: Side = 126


class OnnxSaliency(TeacherSpec):
    """A model whose input is one RGB picture and whose first output is one map. Rows: `map`."""

    family = "sdf"
    name: Literal["onnx_saliency"] = "onnx_saliency"
    path: Path
    sha256: str
    size_wh: tuple[Side, Side] = (224, 224)
    # The model is given (pixels / 255 - mean) / deviation.
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
    channels_last: bool = False
    frames_per_second: Rate = 1.0
    map_size_wh: tuple[Side, Side] = (48, 32)

    @model_validator(mode="before")
    @classmethod
    def _pin(cls, values: Any) -> Any:
        if isinstance(values, dict) and "path" in values and "sha256" not in values:
            path = Path(str(values["path"])).expanduser().absolute()
            return values | {"path": path, "sha256": model_digest(path)}
        return values

    @property
    def key(self) -> str:
        """Follows the file's content, wherever it lies."""
        return super(OnnxSaliency, self.model_copy(update={"path": Path()})).key

    @property
    def title(self) -> str:
        return f"sdf_{self.path.stem}"


def model_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"The saliency model {path} cannot be read: {error.strerror}.") from None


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


class FlowFeatures(FlowSpec):
    """OFF: a timm model's view of flow, less the camera's motion. Rows: `features`."""

    family = "off"
    name: Literal["off"] = "off"
    weights: Checkpoint = RESNET18.weights
    frames_per_second: Rate = 5.0
    frame_side: Side = 160

    @property
    def title(self) -> str:
        return "off"


class Thumbnails(TeacherSpec):
    """Rows: `jpeg`, padded to one length, and its true `length`."""

    family = "thumbnails"
    name: Literal["thumbnails"] = "thumbnails"
    frames_per_second: Rate = 0.5
    frame_side: Side = 144


class Snippets(TeacherSpec):
    """Features by time, laid out by `kinesight.sampling.snippets`, and each moment's `motion`."""

    family = "snippets"
    history = 1
    name: Literal["snippets"] = "snippets"
    backbone: BackboneSpec = XCLIP_ONE_FRAME.unframed


Teacher = Annotated[
    Detector
    | TorchvisionDetector
    | WholeFrame
    | PersonActions
    | PersonViews
    | Pose
    | Attention
    | OnnxSaliency
    | MotionSaliency
    | Trajectories
    | FlowFeatures,
    Field(discriminator="name"),
]

ATTENTION = Attention()
MOTION_SALIENCY = MotionSaliency()
TRAJECTORIES = Trajectories()
PERSON_ACTIONS = PersonActions()
PERSON_VIEWS = PersonViews()
THUMBNAILS = Thumbnails()
