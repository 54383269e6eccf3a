"""`model.json`: everything about a model folder that is not a network's weights."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from kinesight.clips import Clip, TaskName
from kinesight.errors import FormatError, NotFoundError, UsageError
from kinesight.presets import Preset

# Format 2 has temporal models, framing, and frames that are encoded separately.
FORMAT_VERSION = 2
CARD_FILE = "model.json"
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
BACKBONE_FILE = "backbone.onnx"
MOTION_FILE = "motion.onnx"
HEAD_FILE = "head.onnx"
# The same in every model, so it is no part of the version. Release 0.1.0 wrote none.
DETECTOR_FILE = "subject-detector.onnx"
CONSTANTS_FILE = "constants.safetensors"
EXACT_FILE = "exact.onnx"
CODEBOOKS_FILE = "codebooks.safetensors"
SPLIT_FILE = "model-clips.json"
# While `train` replaces a model's files, the new model lies whole in this sub-folder.
NEXT_FOLDER = ".kinesight-next"


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    # A digest of the weights and classes, so equal versions give equal answers.
    version: str
    task: TaskName = "single"
    classes: tuple[str, ...]
    preset: Preset
    has_motion: bool = False
    has_exact: bool = False
    # Set where exact mode takes the paper's sketched targets, not the default teacher vectors.
    sketch_size: int | None = None
    # Multi-label only: the score from which each class counts as present.
    class_thresholds: tuple[float, ...] | None = None
    exact_thresholds: tuple[float, ...] | None = None
    # By the number of frames seen: the log ratio of the two best scores that ends the looking.
    sure_leads: dict[int, float] = {}

    # Timelines: the seconds that one score covers, the background class, the least score reported.
    window_seconds: float = 2.0
    background: str | None = None
    threshold: float = 0.0
    # Of a model of cut clips: the classes whose training clips sometimes showed no motion.
    still_classes: tuple[str, ...] | None = None
    # Of a temporal model: the log weight of each change of state, as (chains, from, to).
    transitions: tuple[tuple[tuple[float, ...], ...], ...] | None = None

    @property
    def actions(self) -> list[str]:
        """The classes that timelines report."""
        return [name for name in self.classes if name != self.background]

    @property
    def has_temporal(self) -> bool:
        return self.preset.by_time

    @property
    def can_be_still(self) -> tuple[str, ...]:
        """A model that lists no still classes is trusted only if it can say "nothing happens"."""
        if self.still_classes is None:
            return self.classes if self.background else ()
        return self.still_classes

    def no_exact_mode(self) -> UsageError:
        if self.has_temporal:
            return UsageError("A temporal model has no exact mode: train with --method windows.")
        return UsageError("This model was made without teachers, so it has no exact mode.")

    @property
    def file_names(self) -> list[str]:
        """The files that can belong to this model. Any other in its folder is the user's."""
        return file_names(self.preset)


def file_names(preset: Preset) -> list[str]:
    graphs = [BACKBONE_FILE, MOTION_FILE, HEAD_FILE, EXACT_FILE, DETECTOR_FILE]
    graphs += [f"{name}.onnx" for name in preset.fused_inputs]
    arrays = [CONSTANTS_FILE, CODEBOOKS_FILE]
    return [*graphs, *arrays, SPLIT_FILE, METRICS_FILE, REPORT_FILE, CARD_FILE]


class SplitRecord(BaseModel):
    """`model-clips.json`: the clips that a model was trained and tested on."""

    trained: list[Clip]
    tested: list[Clip]
    # A digest of the clips.csv that came with it, which tells whether the user has edited that.
    clips_file: str | None = None


def whole_model(folder: Path) -> Path:
    """Where a model folder's files are, even if `train` is replacing them or was killed at it."""
    return folder / NEXT_FOLDER if (folder / NEXT_FOLDER).is_dir() else folder


def read_split(folder: Path) -> SplitRecord | None:
    """None for a zero-shot model, and for one from release 0.1.0."""
    try:
        return SplitRecord.model_validate_json((folder / SPLIT_FILE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise FormatError(f"{folder / SPLIT_FILE} is damaged.") from None


def read_card(folder: Path) -> ModelCard:
    path = Path(folder) / CARD_FILE
    if not path.is_file():
        raise NotFoundError(f"{folder} is not a model folder: it has no {CARD_FILE}.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise FormatError(
                f"The model {folder} has format {fields['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}: upgrade Kinesight."
            )
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise FormatError(f"{path} is damaged at {field}: {error.errors()[0]['msg']}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{path} is damaged: {error!r}.") from None


def write_card(folder: Path, card: ModelCard) -> None:
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=2), encoding="utf-8")
