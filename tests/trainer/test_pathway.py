import numpy as np
import pytest
import torch

from kinesight.descriptors import fisher_vectors, project
from kinesight.descriptors.blocks import normalised
from kinesight.inference.runtime import Graph
from kinesight_trainer.data.codebooks import fit_mixture, fit_projection
from kinesight_trainer.graphs import export_pathway
from kinesight_trainer.pathway import model as pathway


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    rows = np.random.default_rng(0).normal(0, 0.1, (500, pathway.CODE_SIZE))
    codebook = fit_projection(rows, pathway.CODE_SIZE) | fit_mixture(rows, 8, seed=0)
    return pathway.MotionPathway(pathway.LocalCoder().requires_grad_(False), codebook)


@pytest.mark.parametrize(("velocity", "direction"), [((1, 0), 0), ((0, 1), 2), ((-1, -1), 5)])
def test_even_flow_fills_one_direction_and_has_no_edges(velocity, direction):
    steps = torch.zeros(1, 6, 36, 48, 3)
    steps[..., :2] = torch.tensor(velocity)
    totals = pathway.histograms(steps).sum(dim=(0, 2, 3))
    assert totals[direction] > 0.999 * totals.sum() > 0


def test_pooling_is_the_fisher_vector_of_the_codes(network):
    random = np.random.default_rng(1)
    codes = random.normal(0, 0.1, (300, pathway.CODE_SIZE)).astype(np.float32)
    weights = random.uniform(0, 1, 300).astype(np.float32)
    book = {name: tensor.numpy() for name, tensor in network.codebook.items()}
    rows = project(codes, book["mean"], book["components"])
    halves = fisher_vectors(rows, book["priors"], book["means"], book["deviations"], weights)
    rooted = network._fisher_vector(torch.tensor(codes), torch.tensor(weights)).numpy()
    for half, expected in zip(np.split(rooted[0] * abs(rooted[0]), 2), halves, strict=True):
        np.testing.assert_allclose(normalised(half), expected, atol=1e-4)


def test_the_export_takes_every_shape_of_clip(network, tmp_path):
    export_pathway(network, tmp_path / "motion.onnx")
    graph = Graph(tmp_path / "motion.onnx")
    for shape in ((1, 6), (1, 50), (5, 10)):
        steps = np.random.default_rng(0).normal(0, 0.1, (*shape, 36, 48, 3)).astype(np.float16)
        expected, _ = network(torch.tensor(steps))
        assert (graph(steps=steps)["motion"] * expected.numpy()).sum() > 0.9999
        mirrored = steps[:, :, :, ::-1] * np.float16([-1, 1, 1])
        assert (graph(steps=mirrored)["mirrored_motion"] * expected.numpy()).sum() > 0.9999


def test_mirrored_slices_are_those_of_the_mirrored_video():
    steps = torch.tensor(np.random.default_rng(0).normal(0, 0.1, (2, 8, 36, 48, 3)))
    plain, mirrored = (
        pathway.slices(pathway.histograms(each), runs=2)
        for each in (steps, steps.flip(3) * torch.tensor([-1, 1, 1]))
    )
    torch.testing.assert_close(pathway.mirrored_slices(plain), mirrored, atol=1e-4, rtol=0)
