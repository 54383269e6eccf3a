"""ODF, object detection features: one vector per detected box."""

import numpy as np

from kinesight.descriptors.blocks import normalised, rbf_map
from kinesight.specs.box_labels import BOX_LABELS

IMAGENET_CLASSES = 1000
_PIVOTS, _SIGMA = 7, 0.5


def odf_vectors(
    labels: np.ndarray,
    imagenet_scores: np.ndarray,
    confidences: np.ndarray,
    boxes: np.ndarray,
    times: np.ndarray,
    *,
    rbf: bool = True,
) -> np.ndarray:
    """(N, 1214), or (N, 1178) without RBF maps.

    `labels` (N,) are COCO ids, or 91 plus a person action. `imagenet_scores` are (N, 1000).
    `confidences` (N,), the corners in `boxes` (N, 4) and `times` (N,) in the clip lie in [0, 1].
    """
    count = len(labels)
    classes = np.zeros((count, len(BOX_LABELS)))
    classes[np.arange(count), labels] = 1
    background = np.zeros((count, 1))
    scalars = np.column_stack([confidences, boxes, times])
    if rbf:
        scalars = rbf_map(scalars, _PIVOTS, _SIGMA).reshape(count, 6 * _PIVOTS)
    scores = normalised(np.asarray(imagenet_scores, np.float32), order=1)
    return np.hstack([classes, background, scores, scalars], dtype=np.float32)


def box_weights(box_frames: np.ndarray, frame_count: int) -> np.ndarray:
    """`1 / (J K_j)` for each box, given the frame it is in: all frames weigh the same."""
    _, frame_of_box, boxes_in_frame = np.unique(box_frames, return_inverse=True, return_counts=True)
    return 1 / (frame_count * boxes_in_frame[frame_of_box])
