"""The two ways to learn, from whole recordings or from cut clips, and the choice between them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from kinesight.clips import Clip, Example, Method
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import are_recordings, labels_overlap
from kinesight.datasets.recordings import with_shared_labels
from kinesight.errors import DataError
from kinesight.features import Features
from kinesight.inference import model_card
from kinesight.inference.predictor import Predictor
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import BackboneSpec, FeatureFiles
from kinesight.store import Store
from kinesight.timeline.metrics import Figures
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.false_alarms import timeline_threshold
from kinesight_trainer.pathway.targets import trajectory_teacher
from kinesight_trainer.recipe import Recipe
from kinesight_trainer.temporal.pseudo_labels import unlabelled_stretches
from kinesight_trainer.temporal.teacher import watched_chunks
from kinesight_trainer.temporal.train import train_temporal
from kinesight_trainer.train import Outcome, train
from kinesight_worker.backbones import Backbone
from kinesight_workflows.action_size import action_is_small
from kinesight_workflows.dataset import extract_examples, extracted, with_splits
from kinesight_workflows.progress import OnProgress, Progress
from kinesight_workflows.timeline_scores import Watched, watch_recordings

# The decoder's work grows with the square of the number of classes.
MAX_TEMPORAL_CLASSES = 200
# Seconds of labelled actions. With fewer than the first, windows are used. With more than the
# second, a temporal model is. In between, validation chooses.
_TOO_LITTLE_SECONDS, _PLENTY_SECONDS = 45, 480
# Validation also chooses where the recordings are mostly shorter than this, and so like clips.
_SHORT_RECORDING_SECONDS = 45


@dataclass(frozen=True)
class Choice:
    """`validation` has the frame accuracy and segment F1 of each method that was tried."""

    recipe: Recipe
    false_alarms: Figures | None = None
    validation: dict[str, Figures] | None = None


def candidates(
    dataset: Dataset, recipe: Recipe, settings: Settings
) -> tuple[Dataset, list[Recipe]]:
    """The data set with its task settled, and a recipe for each method that might suit it.

    Hopeless labels and backbones are refused here, before anything is extracted.
    """
    if not recipe.task and dataset.task == "single" and labels_overlap(dataset):
        dataset = with_shared_labels(replace(dataset, task="multi"))
    inferred = {"task": recipe.task or dataset.task, "background": dataset.background}
    recipe = recipe.model_copy(update=inferred)
    task = Task.of(dataset.examples, recipe.task)
    has_room = task.name != "verb_noun" and len(task.classes) <= MAX_TEMPORAL_CLASSES
    if recipe.method == "temporal" and not has_room:
        raise DataError(
            f"A temporal model has at most {MAX_TEMPORAL_CLASSES} classes, and no verbs and nouns."
        )
    if recipe.method == "temporal" and dataset.has_subjects:
        raise DataError(
            "Labels with boxes train a model of windows, so leave out --method temporal."
        )
    methods = [recipe.method]
    if recipe.method == "auto":
        methods = _suited(dataset, settings) if has_room and recipe.can_be_temporal else ["windows"]
    recipes = [_by_method(recipe, method) for method in methods]
    for each in recipes:
        _graphs(each.preset, settings)
    return dataset, recipes


def has_timelines(dataset: Dataset, recipe: Recipe) -> bool:
    """Whether the model is to be judged by its timelines."""
    can_watch = not isinstance(recipe.preset.backbone, FeatureFiles)
    return recipe.method == "temporal" or (can_watch and are_recordings(dataset))


@dataclass(frozen=True)
class Fitter:
    settings: Settings
    on_progress: OnProgress

    def features(self, recipe: Recipe) -> Features:
        """Those that every clip needs. A temporal model's teacher watches only a few chunks."""
        teachers = () if recipe.preset.by_time else recipe.preset.teachers
        preset = recipe.preset.model_copy(update={"teachers": teachers})
        return Features(Store(self.settings.store_url), preset)

    def fit(self, dataset: Dataset, recipe: Recipe, folder: Path) -> tuple[Outcome, Dataset]:
        """Writes a model into `folder`. Each clip has its split. Also returns the clips used."""
        settings, features = self.settings, self.features(recipe)
        dataset = extracted(dataset, features, settings, self.on_progress)
        if has_timelines(dataset, recipe):  # `choose` has set the threshold on timelines.
            recipe = recipe.model_copy(update={"false_alarms_per_hour": None})
        common = recipe, _graphs(recipe.preset, settings), folder, settings, self._stage
        if not recipe.preset.by_time:
            return train(dataset.examples, features, *common), dataset
        stretches = unlabelled_stretches(replace(dataset, task=recipe.task or dataset.task))
        unlabelled = self._readable(stretches, features)
        features = Features(features.store, recipe.preset)
        watched = self._readable(
            watched_chunks(dataset) if recipe.preset.teachers else [], features
        )
        return train_temporal(dataset, watched, unlabelled, features, *common), dataset

    def watch(self, dataset: Dataset, folder: Path) -> Watched:
        """The timelines of the model in `folder` on the test recordings."""
        tested = [e for e in dataset.examples if e.split == "test" and e.labels]
        trained = [e.clip for e in dataset.examples if e.split != "test"]
        predictors = [Predictor(folder, self.settings)]
        return watch_recordings(predictors, dataset, tested, trained, self.on_progress)[0][0]

    def choose(self, dataset: Dataset, recipes: Sequence[Recipe], scratch: Path) -> Choice:
        """The method and the threshold, by timelines of recordings held out from training."""
        per_hour, last = recipes[0].false_alarms_per_hour, recipes[-1]
        if not has_timelines(dataset, last) or (len(recipes) == 1 and per_hour is None):
            return Choice(last)
        try:
            trial = _with_validation_as_test(dataset, last.seed)
            figures = {each.method: self._try(trial, each, scratch) for each in recipes}
        except DataError as error:
            if per_hour is not None:
                message = f"A false-alarm rate needs recordings to validate on. {error}"
                raise DataError(message) from None
            return Choice(last)
        shown = {
            method: {key: each[key] or 0.0 for key in ("frame_accuracy", "segment_f1")}
            for method, each in figures.items()
        }
        best = max(reversed(recipes), key=lambda each: sum(shown[each.method].values()))
        alarms = None
        if per_hour is not None:
            alarms = timeline_threshold(per_hour, figures[best.method]).figures(per_hour)
        return Choice(best, alarms, {str(method): each for method, each in shown.items()})

    def _try(self, trial: Dataset, recipe: Recipe, scratch: Path) -> Figures:
        self._stage(f"Validating the {recipe.method} method")
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            _, used = self.fit(trial, recipe, Path(folder))
            return self.watch(used, Path(folder)).figures()

    def _readable(self, examples: list[Example], features: Features) -> list[Clip]:
        """Extracts them, and leaves out those that fail."""
        failures = extract_examples(examples, features, self.settings, self.on_progress).failures
        return [each.clip for each in examples if each.clip not in failures]

    def _stage(self, stage: str) -> None:
        self.on_progress(Progress(stage))


def _suited(dataset: Dataset, settings: Settings) -> list[Method]:
    actions = dataset.actions(dataset.examples)
    # Where no test clip is marked yet, those that will be are counted too.
    spans = [dataset.span(example) for example in actions if example.split != "test"]
    seconds = sum(end - start for start, end in spans)
    if not are_recordings(dataset) or seconds < _TOO_LITTLE_SECONDS:
        return ["windows"]
    usual = median(dataset.seconds[example.clip.video_id] for example in actions)
    is_clear = seconds > _PLENTY_SECONDS and usual >= _SHORT_RECORDING_SECONDS
    is_clear = is_clear and not action_is_small(actions, settings)
    return ["temporal"] if is_clear else ["temporal", "windows"]


def _by_method(recipe: Recipe, method: Method) -> Recipe:
    preset = recipe.preset
    if method == "temporal" and preset.snippets:
        teacher = trajectory_teacher(preset, recipe.alpha)
        teachers = (teacher,) if teacher else ()
        preset = Preset(backbone=preset.snippets.backbone, teachers=teachers, by_time=True)
    return recipe.model_copy(update={"method": method, "preset": preset})


def _graphs(preset: Preset, settings: Settings) -> dict[str, Path]:
    """The backbones' graphs, by their names in a model folder."""
    specs: dict[str, BackboneSpec] = {model_card.BACKBONE_FILE: preset.backbone}
    specs |= {f"{name}.onnx": spec for name, spec in preset.fused_inputs.items()}
    return {
        name: Backbone(spec, settings).export()
        for name, spec in specs.items()
        if not isinstance(spec, FeatureFiles)
    }


def _with_validation_as_test(dataset: Dataset, seed: int) -> Dataset:
    """Without its test clips, and with others in their place: those marked `val`, if any are."""
    rest = [
        replace(example, split="test" if example.split == "val" else None)
        for example in dataset.examples
        if example.split != "test"
    ]
    # What was cut out of a video must not become a gap, which would count as background.
    kept = {example.clip.video_id for example in rest}
    unlabelled = [
        replace(example, labels=(), split="test")
        for example in dataset.examples
        if example.split == "test" and example.clip.video_id in kept
    ]
    examples = with_splits(replace(dataset, examples=rest), seed=seed + 1)
    return replace(dataset, examples=examples + unlabelled)
