"""Fits what turns the teachers' descriptors into the paper's targets."""

import zlib
from collections.abc import Sequence

from sklearn.cluster import MiniBatchKMeans

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors import draw_sketch, project
from kinesight.features import Features
from kinesight_trainer.data.codebooks import (
    at_least,
    fit_mixture,
    fit_projection,
    samples_by_teacher,
)

PROJECTED_SIZE = 213
MIXTURE_SIZE = 256
WORDS = 1000


def fit_paper_codebooks(features: Features, clips: Sequence[Clip], seed: int) -> Arrays:
    """The PCA, mixture and k-means centres that `paper_descriptors` needs."""
    codebooks: Arrays = {}
    for title, rows in samples_by_teacher(features, clips, seed):
        book = fit_projection(rows, PROJECTED_SIZE)
        rows = at_least(project(rows, book["mean"], book["components"]), WORDS)
        book |= fit_mixture(rows, MIXTURE_SIZE, seed)
        words = MiniBatchKMeans(
            WORDS, init="random", n_init=1, max_iter=5, batch_size=4096, random_state=seed
        )
        book["centres"] = words.fit(rows).cluster_centers_
        codebooks |= {f"{title}/{name}": array for name, array in book.items()}
    return codebooks


def draw_sketches(descriptors: Arrays, size: int, seed: int) -> Arrays:
    """A sketch for each of any one clip's descriptors."""
    sketches: Arrays = {}
    for name, descriptor in descriptors.items():
        buckets, signs = draw_sketch(len(descriptor), size, stream_seed(name, seed))
        sketches |= {f"{name}/buckets": buckets, f"{name}/signs": signs}
    return sketches


def stream_seed(name: str, seed: int) -> int:
    """Each stream has a sketch of its own, to which other streams make no difference."""
    return zlib.crc32(name.encode(), seed)
