"""What an ImageNet classifier makes of the inside of each box."""

import cv2
import numpy as np

from kinesight.arrays import Arrays
from kinesight.descriptors.odf import IMAGENET_CLASSES
from kinesight.errors import UsageError
from kinesight.settings import Settings
from kinesight.specs.base import Checkpoint
from kinesight.specs.teachers import BoxSpec
from kinesight_worker.networks.blueprint import Blueprint
from kinesight_worker.networks.network import Network

# The other classes' scores are too small to be worth their space.
_CLASSES_KEPT = 64


def classifier_network(checkpoint: Checkpoint, side: int, settings: Settings) -> Network:
    """From `pictures` (N, side, side, 3) to ImageNet `scores` and pooled `features`."""

    def blueprint() -> Blueprint:
        from kinesight_worker.teachers.modules import ImageClassifier

        examples = {"pictures": np.zeros((2, side, side, 3), np.uint8)}
        return Blueprint(ImageClassifier(checkpoint), examples, ("scores", "features"))

    key = f"classifier-{checkpoint.repository.replace('/', '-')}-{checkpoint.short_revision}-{side}"
    return Network(key, blueprint, settings)


def crop(picture: np.ndarray, box: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """The inside of a box given in fractions, stretched to a size. Never under one pixel."""
    extent = np.array(picture.shape[1::-1])
    x0, y0 = np.minimum(np.floor(box[:2] * extent), extent - 1).astype(int)
    x1, y1 = np.maximum(np.ceil(box[2:] * extent), (x0 + 1, y0 + 1)).astype(int)
    shrinks = x1 - x0 > size_wh[0] and y1 - y0 > size_wh[1]
    interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(picture[y0:y1, x0:x1], size_wh, interpolation=interpolation)


def surroundings(box: np.ndarray, picture: np.ndarray, shape_wh: tuple[int, int]) -> np.ndarray:
    """A box a quarter larger, in the shape of `shape_wh` as far as the picture allows."""
    unit = np.divide(shape_wh, picture.shape[1::-1])
    size = np.minimum(1.25 * ((box[2:] - box[:2]) / unit).max() * unit, 1)
    corner = np.clip((box[:2] + box[2:] - size) / 2, 0, 1 - size)
    return np.concatenate([corner, corner + size])


def run_on_crops(network: Network, crops: list[np.ndarray], size_wh: tuple[int, int]) -> Arrays:
    """With no crops, a blank one still gives the empty outputs their widths."""
    outputs = network(pictures=np.stack(crops or [np.zeros((*size_wh[::-1], 3), np.uint8)]))
    return {name: output[: len(crops)] for name, output in outputs.items()}


class BoxDescriber:
    def __init__(self, spec: BoxSpec, settings: Settings) -> None:
        self._side, self._classifier = spec.crop_side, spec.classifier.repository
        self._network = classifier_network(spec.classifier, spec.crop_side, settings)

    def __call__(self, pictures: np.ndarray, found: list[Arrays]) -> list[Arrays]:
        """Completes each picture's `box`, `label` and `confidence` to the rows that are stored."""
        size_wh = (self._side, self._side)
        crops = [
            crop(picture, box, size_wh)
            for picture, rows in zip(pictures, found, strict=True)
            for box in rows["box"]
        ]
        outputs = run_on_crops(self._network, crops, size_wh)
        if outputs["scores"].shape[1] != IMAGENET_CLASSES:
            raise UsageError(f"{self._classifier} does not have ImageNet's 1000 classes.")
        best = np.argsort(-outputs["scores"], axis=1)[:, :_CLASSES_KEPT]
        columns = {
            "imagenet_class": best.astype(np.int16),
            "imagenet_score": np.take_along_axis(outputs["scores"], best, 1).astype(np.float16),
            "features": outputs["features"].astype(np.float16),
        }
        ends = np.cumsum([len(rows["box"]) for rows in found])
        return [
            {
                "box": rows["box"].astype(np.float16),
                "label": rows["label"].astype(np.int16),
                "confidence": rows["confidence"].astype(np.float16),
            }
            | {name: column[end - len(rows["box"]) : end] for name, column in columns.items()}
            for rows, end in zip(found, ends, strict=True)
        ]
