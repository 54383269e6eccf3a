"""From what a teacher saw in a clip to the clip's descriptor."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND
from kinesight.descriptors.blocks import normalised
from kinesight.descriptors.moments import joined_moments, moment_parts, steady_moment_parts
from kinesight.descriptors.odf import IMAGENET_CLASSES, box_weights, odf_vectors
from kinesight.descriptors.pose import pose_heatmaps
from kinesight.descriptors.sdf import sdf_vectors
from kinesight.specs.descriptor_options import DescriptorOptions, Moment
from kinesight.specs.teachers import TeacherSpec


def describe(spec: TeacherSpec, seen: Arrays, ticks: range, options: DescriptorOptions) -> Arrays:
    """Arrays by the suffix of their key in an .npz. The descriptor itself has none."""
    count = {"_count": np.asarray(seen["counts"].sum())}
    if spec.family == "idt":
        return count | {
            "": seen["descriptor"].astype(np.float32),
            "_path": seen["path"].astype(np.float32),
            "_seconds": (seen["tick"] / TICKS_PER_SECOND).astype(np.float32),
            "_weight": seen["weight"],
        }
    if spec.family == "off":
        total = seen["features"].sum(axis=0, dtype=np.float32)
        return count | {"": total / max(1, len(seen["tick"]))}
    if spec.family == "person":
        return count | {"": early_and_late(seen["features"], _times(seen, ticks))}
    if spec.family == "pose":
        return count | {"": pose_heatmaps(seen["keypoints"], _times(seen, ticks))}
    return count | {"": joined_moments(_moments(spec, seen, ticks, options), options.moments)}


def _moments(
    spec: TeacherSpec, seen: Arrays, ticks: range, options: DescriptorOptions
) -> dict[Moment, np.ndarray]:
    """Every part of an ODF or SDF descriptor."""
    if spec.family == "odf":
        vectors = box_vectors(seen, ticks, rbf=options.rbf)
        weights, trust = box_weights(seen["tick"], len(seen["frames"])), box_trust(seen)
    else:
        vectors, weights, trust = sdf_vectors(seen["map"]), None, None
    if options.steady:
        return steady_moment_parts(vectors, trust, singular_vectors=options.singular_vectors)
    return moment_parts(vectors, weights, singular_vectors=options.singular_vectors)


def early_and_late(vectors: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(N, d) to (2, d): the mean of each half of a clip, blended over the middle of its `times`."""
    late = np.clip(2 * times - 0.5, 1e-4, 1 - 1e-4)
    shares = normalised(np.array([1 - late, late]), order=1)
    return shares.astype(np.float32) @ vectors.astype(np.float32)


def box_trust(seen: Arrays) -> np.ndarray:
    """Doubtful boxes come and go with the codec's noise, so they count for next to nothing."""
    return seen["confidence"].astype(np.float32) ** 8


def box_vectors(seen: Arrays, ticks: range, *, rbf: bool = True) -> np.ndarray:
    """The ODF vector of each stored box."""
    scores = np.zeros((len(seen["tick"]), IMAGENET_CLASSES), np.float32)
    np.put_along_axis(scores, seen["imagenet_class"], seen["imagenet_score"], axis=1)
    times = _times(seen, ticks)
    return odf_vectors(seen["label"], scores, seen["confidence"], seen["box"], times, rbf=rbf)


def _times(seen: Arrays, ticks: range) -> np.ndarray:
    return np.clip((seen["tick"] - ticks.start) / (len(ticks) - 1), 0, 1)
