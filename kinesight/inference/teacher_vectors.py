"""One vector for each teacher of a clip: the streams' targets, and the input of exact mode."""

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors import bag_of_words, fisher_vectors, project, sigme
from kinesight.descriptors.blocks import apply_sketch, normalised
from kinesight.descriptors.describe import box_trust
from kinesight.descriptors.mirror import mirrored_trajectories
from kinesight.features import Features, titles
from kinesight.specs.teachers import TeacherSpec

# The columns of a trajectory's descriptor that get a codebook each, and their size after PCA.
TRAJECTORY_PARTS = {
    "steps": (slice(0, 30), 16),
    "hog": (slice(30, 126), 32),
    "hof": (slice(126, 234), 48),
    "mbh": (slice(234, 426), 64),
}


def teacher_vectors(
    features: Features, clip: Clip, codebooks: Arrays, sketch_size: int | None = None
) -> Arrays:
    """Float32 vectors by stream, or zeros where a teacher saw nothing.

    With a `sketch_size` they are the paper's targets. Otherwise each teacher has one of length 1.
    """
    if sketch_size:
        return sketched(paper_descriptors(features, clip, codebooks), codebooks, sketch_size)
    return {
        title: _vector(features, clip, spec, within(codebooks, title)).astype(np.float32)
        for title, spec in titles(features.preset.teachers).items()
    }


def paper_descriptors(features: Features, clip: Clip, codebooks: Arrays) -> Arrays:
    """ODF, SDF, OFF and pose by their teachers' titles, and `idt_fv1`, `idt_fv2` and `idt_bow`."""
    descriptors = {}
    for title, spec in titles(features.preset.teachers).items():
        if spec.family != "idt":
            descriptors[title] = features.descriptor(clip, spec).ravel()
            continue
        seen, book = features.observations(clip, spec), within(codebooks, title)
        rows, weights = (
            project(seen["descriptor"], book["mean"], book["components"]),
            seen["weight"],
        )
        descriptors[f"{title}_fv1"], descriptors[f"{title}_fv2"] = fisher_vectors(
            rows, book["priors"], book["means"], book["deviations"], weights
        )
        descriptors[f"{title}_bow"] = bag_of_words(rows, book["centres"], weights)
    return descriptors


def sketched(descriptors: Arrays, sketches: Arrays, size: int) -> Arrays:
    """Each through SigmE and its own sketch, `<stream>/buckets` and `<stream>/signs`."""
    return {
        name: apply_sketch(
            sigme(each), sketches[f"{name}/buckets"], sketches[f"{name}/signs"], size
        )
        for name, each in descriptors.items()
    }


def within(arrays: Arrays, folder: str) -> Arrays:
    """The arrays named `<folder>/<name>`, by name."""
    start = f"{folder}/"
    return {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}


def _vector(features: Features, clip: Clip, spec: TeacherSpec, codebooks: Arrays) -> np.ndarray:
    if spec.family == "idt":
        seen = features.observations(clip, spec)
        both = np.concatenate([seen["descriptor"], mirrored_trajectories(seen["descriptor"])])
        seen = {"descriptor": both, "weight": np.tile(seen["weight"], 2)}
        parts = [_fisher_roots(seen, part, within(codebooks, part)) for part in TRAJECTORY_PARTS]
    elif spec.family in ("odf", "sdf"):
        parts = [_signed_root(features.descriptor(clip, spec))]
    else:
        parts = [features.descriptor(clip, spec).ravel()]
    if spec.family == "odf":
        # A crop's features say more than its ImageNet scores do.
        seen = features.observations(clip, spec)
        parts.append(box_trust(seen) @ seen["features"])
    return normalised(np.concatenate([normalised(part) for part in parts]))


def _fisher_roots(seen: Arrays, part: str, book: Arrays) -> np.ndarray:
    columns, _ = TRAJECTORY_PARTS[part]
    rows = project(seen["descriptor"][:, columns], book["mean"], book["components"])
    both = fisher_vectors(rows, book["priors"], book["means"], book["deviations"], seen["weight"])
    return _signed_root(np.concatenate(both))


def _signed_root(vector: np.ndarray) -> np.ndarray:
    return np.sign(vector) * np.sqrt(np.abs(vector))
