"""The maths of Wang and Koniusz's descriptors, as pure functions over arrays."""

from kinesight.descriptors.blocks import count_sketch, draw_sketch, rbf_map, sigme
from kinesight.descriptors.codebooks import bag_of_words, fisher_vectors, project
from kinesight.descriptors.moments import moment_parts, multi_moment, steady_moment_parts
from kinesight.descriptors.odf import odf_vectors
from kinesight.descriptors.pose import pose_heatmaps
from kinesight.descriptors.sdf import sdf_vectors
from kinesight.specs.descriptor_options import MOMENTS, DescriptorOptions

__all__ = [
    "MOMENTS",
    "DescriptorOptions",
    "bag_of_words",
    "count_sketch",
    "draw_sketch",
    "fisher_vectors",
    "moment_parts",
    "multi_moment",
    "odf_vectors",
    "pose_heatmaps",
    "project",
    "rbf_map",
    "sdf_vectors",
    "sigme",
    "steady_moment_parts",
]
