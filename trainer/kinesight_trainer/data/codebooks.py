"""Fits the projections and mixtures that local descriptors are pooled with."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors import project
from kinesight.features import Features, titles
from kinesight.inference.teacher_vectors import TRAJECTORY_PARTS
from kinesight.specs.teachers import TeacherSpec

_SAMPLE_CLIPS = 1000
_SAMPLE_ROWS = 30_000
_TRAJECTORY_MIXTURE_SIZE = 64


def fit_codebooks(features: Features, clips: Sequence[Clip], seed: int) -> Arrays:
    """What `kinesight.inference.teacher_vectors` needs, as `<teacher>/<part>/<array>`."""
    codebooks: Arrays = {}
    for title, rows in samples_by_teacher(features, clips, seed):
        for part, (columns, size) in TRAJECTORY_PARTS.items():
            book = fit_projection(rows[:, columns], size)
            projected = project(rows[:, columns], book["mean"], book["components"])
            book |= fit_mixture(projected, _TRAJECTORY_MIXTURE_SIZE, seed)
            codebooks |= {f"{title}/{part}/{name}": array for name, array in book.items()}
    return codebooks


def samples_by_teacher(
    features: Features, clips: Sequence[Clip], seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    """The title of each trajectory teacher, and the rows that its codebooks are fitted to."""
    for title, spec in titles(features.preset.teachers).items():
        if spec.family == "idt":
            yield title, sample_trajectories(features, clips, spec, np.random.default_rng(seed))


def sample_trajectories(
    features: Features, clips: Sequence[Clip], spec: TeacherSpec, random: np.random.Generator
) -> np.ndarray:
    """(N, 426), with about as many rows from each clip."""
    chosen = random.permutation(len(clips))[:_SAMPLE_CLIPS]
    samples = []
    for index in chosen:
        rows = features.observations(clips[index], spec)["descriptor"]
        samples.append(rows[random.permutation(len(rows))[: _SAMPLE_ROWS // len(chosen)]])
    return np.concatenate(samples, dtype=np.float32)


def fit_projection(rows: np.ndarray, size: int) -> Arrays:
    """`mean` (d,), `components` (size, d) and their `variances`, for rows (N, d)."""
    pca = PCA(size, random_state=0).fit(at_least(rows, 2 * size))
    fitted = {
        "mean": pca.mean_,
        "components": pca.components_,
        "variances": pca.explained_variance_,
    }
    return {name: array.astype(np.float32) for name, array in fitted.items()}


def fit_mixture(rows: np.ndarray, size: int, seed: int) -> Arrays:
    """`priors` (size,), and `means` and `deviations` (size, d) of a diagonal Gaussian mixture."""
    rows = at_least(rows, 2 * size)
    mixture = GaussianMixture(
        size,
        covariance_type="diag",
        # A floor keeps a component from collapsing onto the rows of one still clip.
        reg_covar=0.02 * float(np.median(rows.var(axis=0))) + 1e-8,
        max_iter=15,
        init_params="k-means++",
        random_state=seed,
    )
    # A codebook is as good after a few rounds as at convergence.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(rows)
    fitted = {
        "priors": mixture.weights_ + 1e-6,
        "means": mixture.means_,
        "deviations": np.sqrt(mixture.covariances_),
    }
    return {name: array.astype(np.float32) for name, array in fitted.items()}


def at_least(rows: np.ndarray, count: int) -> np.ndarray:
    """Few clips, or still ones, give too few rows to fit to, so faint noise makes up the rest."""
    middle = rows.sum(axis=0, dtype=np.float32) / max(1, len(rows))
    shape = max(0, count - len(rows)), rows.shape[1]
    filler = np.random.default_rng(0).normal(middle, 1e-4, shape)
    return np.concatenate([rows, filler], dtype=np.float32)
