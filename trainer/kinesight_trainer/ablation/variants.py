"""Reads each clip once, and keeps a sketch of every variant of its descriptors."""

from collections.abc import Sequence

import numpy as np

from kinesight.arrays import Arrays
from kinesight.clips import Clip
from kinesight.descriptors import count_sketch, sigme
from kinesight.descriptors.describe import describe
from kinesight.features import Features, titles
from kinesight.inference.teacher_vectors import paper_descriptors, sketched
from kinesight.specs.descriptor_options import MOMENTS, DescriptorOptions
from kinesight_trainer.data.batches import stacked
from kinesight_trainer.heads.paper.targets import draw_sketches, fit_paper_codebooks, stream_seed

# The last is large enough to show what the others lose.
SKETCH_SIZES = (512, 1024, 8192)
MOMENT_VARIANTS = {
    "mean": DescriptorOptions(moments=MOMENTS[:1]),
    "+ 3 singular vectors": DescriptorOptions(moments=MOMENTS[:2]),
    "+ skewness, kurtosis": DescriptorOptions(moments=MOMENTS[:4]),
    "+ singular values (all)": DescriptorOptions(),
    "all, 1 singular vector": DescriptorOptions(singular_vectors=1),
    "all, 5 singular vectors": DescriptorOptions(singular_vectors=5),
    "all, no RBF maps": DescriptorOptions(rbf=False),
    "all, steady": DescriptorOptions(steady=True),
}


def read_variants(
    clips: Sequence[Clip], features: Features, sketch_size: int, seed: int, threads: int
) -> Arrays:
    """A row for each clip, under `sketch/<size>/<stream>` and `moments/<teacher>/<variant>`."""
    codebooks = fit_paper_codebooks(features, clips, seed)
    first = paper_descriptors(features, clips[0], codebooks)
    sketches = {size: draw_sketches(first, size, seed) for size in {sketch_size, *SKETCH_SIZES}}

    def read(clip: Clip) -> Arrays:
        descriptors = paper_descriptors(features, clip, codebooks)
        variants = {
            f"sketch/{size}/{stream}": target
            for size, drawn in sketches.items()
            for stream, target in sketched(descriptors, drawn, size).items()
        }
        return variants | {
            f"moments/{title}/{name}": count_sketch(
                sigme(each), sketch_size, stream_seed(title, seed)
            )
            for (title, name), each in _moment_variants(features, clip).items()
        }

    return stacked(read, clips, threads)


def _moment_variants(features: Features, clip: Clip) -> dict[tuple[str, str], np.ndarray]:
    descriptors, ticks = {}, features.ticks(clip)
    for title, spec in titles(features.preset.teachers).items():
        if spec.family not in ("odf", "sdf"):
            continue
        seen = features.observations(clip, spec)
        for name, options in MOMENT_VARIANTS.items():
            if options.rbf or spec.family == "odf":
                descriptors[title, name] = describe(spec, seen, ticks, options)[""]
    return descriptors
