import itertools

import cv2
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.cluster.vq import vq
from sklearn.decomposition import PCA

from kinesight.descriptors import (
    bag_of_words,
    count_sketch,
    fisher_vectors,
    moment_parts,
    multi_moment,
    odf_vectors,
    pose_heatmaps,
    project,
    rbf_map,
    sdf_vectors,
    sigme,
    steady_moment_parts,
)
from kinesight.descriptors.odf import box_weights

seeds = st.integers(0, 2**32 - 1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_sigme_is_the_papers_formula(random):
    vectors = random.normal(size=(3, 4000))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert_allclose(sigme(vectors), 2 / (1 + np.exp(-50 * unit)) - 1, atol=1e-6)
    assert not sigme(np.zeros(5)).any()


def test_sketch_is_unbiased_and_within_its_variance_bound(random):
    a = random.uniform(size=300)
    b = a + random.normal(size=300)
    products = [np.dot(*count_sketch(np.stack([a, b]), 32, seed)) for seed in range(2000)]
    bound = ((a @ b) ** 2 + (a @ a) * (b @ b)) / 32
    assert abs(np.mean(products) - a @ b) < 4 * np.sqrt(bound / len(products))
    assert 0.8 * bound < np.var(products) < 1.1 * bound


def test_sketch_sends_each_coordinate_to_one_place():
    matrix = count_sketch(np.eye(700), 512, seed=3)
    assert (np.abs(matrix).sum(axis=1) == 1).all()
    assert set(np.unique(matrix)) == {-1, 0, 1}


def test_rbf_maps_by_hand():
    assert_allclose(rbf_map(np.array(0.0), 3, 0.5), np.exp([0, -1, -4]), rtol=1e-6)
    around = rbf_map(np.array(0.875), 4, 0.25, circular=True)
    assert_allclose(around, np.exp([-0.25, -2.25, -2.25, -0.25]), rtol=1e-6)


@pytest.mark.parametrize(("count", "size"), [(6, 40), (300, 9), (12, 12)])
def test_moments_match_scipy(random, count, size):
    vectors, weights = random.gamma(2, size=(count, size)), random.uniform(0.1, 1, count)
    mean = vectors.mean(axis=0)
    _, values, directions = scipy.linalg.svd((vectors - mean) * weights[:, None])
    expected = [
        mean / np.linalg.norm(mean),
        *(row * np.sign(row[np.abs(row).argmax()]) for row in directions[:3]),
        scipy.stats.skew(vectors),
        scipy.stats.kurtosis(vectors, fisher=False),
        np.pad(values**2 / (values**2).sum(), (0, size - len(values))),
    ]
    assert_allclose(multi_moment(vectors, weights), np.concatenate(expected), atol=1e-5)


def test_what_does_not_exist_is_zero():
    assert multi_moment(np.empty((0, 4)), np.empty(0)).tolist() == [0] * 28
    assert_allclose(multi_moment(np.tile([0.3, 0.4], (7, 1))), [0.6, 0.8] + [0] * 12)
    pair = moment_parts(np.array([[1.0, 0.1, 0], [3, 0.1, 0]]))
    assert pair["subspace"].tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert pair["kurtosis"].tolist() == pair["spectrum"].tolist() == [1, 0, 0]


@given(seeds, st.integers(1, 20), st.integers(1, 12), st.integers(1, 5))
def test_moments_ignore_order_and_scale(seed, count, size, leading):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(count, size))
    descriptor = multi_moment(vectors, singular_vectors=leading)
    assert descriptor.shape == (size * (4 + leading),)
    again = multi_moment(7 * random.permutation(vectors), singular_vectors=leading)
    assert_allclose(again, descriptor, atol=1e-4)


def test_steady_moments_by_hand():
    # Trusted 3 to 1: the mean is (3, 1), the variance (0, 3), and a tenth of 3² + 1² is added.
    parts = steady_moment_parts(np.array([[3.0, 0], [3, 4]]), np.array([3, 1]), singular_vectors=1)
    assert_allclose(parts["mean"], np.array([3, 1]) / 10**0.5, rtol=1e-6)
    assert_allclose(parts["skewness"], [0, 6 / 4**1.5])
    assert_allclose(parts["kurtosis"], [0, 21 / 4**2])
    assert_allclose(parts["spectrum"], [3 / 4, 0])
    assert_allclose(parts["subspace"], [[0, 3 / 4]])


@given(seeds, st.integers(2, 20))
def test_steady_moments_ignore_jitter_and_untrusted_vectors(seed, count):
    random = np.random.default_rng(seed)
    still = np.tile(random.uniform(0.5, 1, 30), (count, 1))
    shaken = np.vstack([still + random.normal(0, 0.01, still.shape), random.normal(size=30)])
    trust = np.append(np.ones(count), 0)
    for name, part in steady_moment_parts(still).items():
        assert_allclose(steady_moment_parts(shaken, trust)[name], part, atol=0.01)
    assert moment_parts(shaken[:-1])["kurtosis"].min() >= 0.99


def test_a_subset_of_moments_keeps_the_papers_order(random):
    vectors = random.normal(size=(9, 5))
    whole = multi_moment(vectors)
    subset = multi_moment(vectors, moments=["kurtosis", "mean"])
    assert subset.tolist() == [*whole[:5], *whole[25:30]]
    with pytest.raises(ValueError, match="variance"):
        multi_moment(vectors, moments=["variance"])


def test_odf_by_hand():
    scores = np.zeros((1, 1000))
    scores[0, [0, 999]] = 1, 3
    box = (
        np.array([170]),
        scores,
        np.array([1.0]),
        np.array([[0, 0.1, 0.5, 0.7]]),
        np.array([0.2]),
    )
    [plain], [mapped] = odf_vectors(*box, rbf=False), odf_vectors(*box)
    assert (len(plain), len(mapped), len(multi_moment(mapped[None]))) == (1178, 1214, 8498)
    assert {at: plain[at] for at in np.flatnonzero(plain[:1172])} == {170: 1, 172: 0.25, 1171: 0.75}
    assert_allclose(plain[1172:], [1, 0, 0.1, 0.5, 0.7, 0.2])
    assert_allclose(mapped[1172:1179], np.exp(-4 * (1 - np.arange(7) / 6) ** 2), rtol=1e-5)


def test_every_frame_weighs_the_same():
    assert_allclose(box_weights(np.array([5, 5, 20, 5]), 3), [1 / 9, 1 / 9, 1 / 3, 1 / 9])


def test_sdf_matches_a_sum_over_pixels(random):
    height, width = 20, 24
    saliency = random.uniform(size=(height, width)).astype(np.float32)
    dx, dy = (
        cv2.Sobel(saliency, -1, *order, ksize=1, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    total = np.zeros(300)
    for y, x in itertools.product(range(height), range(width)):
        gradient = complex(dx[y, x], dy[y, x])
        apart = np.angle(gradient * np.exp(-2j * np.pi * np.arange(12) / 12)) * 12 / (2 * np.pi)
        across, down = (4 * place - np.arange(5) for place in (x / (width - 1), y / (height - 1)))
        maps = [np.exp(-(distance**2)) for distance in (apart, across, down)]
        total += abs(gradient) * np.kron(np.kron(maps[0], maps[1]), maps[2])
    small = cv2.resize(saliency, (16, 16), interpolation=cv2.INTER_AREA).ravel()
    [vector] = sdf_vectors(saliency[None])
    assert_allclose(vector, [*total / np.linalg.norm(total), *small / small.sum()], atol=1e-5)
    assert (len(vector), len(multi_moment(vector[None]))) == (556, 3892)


@pytest.mark.parametrize("count", [0, 1, 600])
def test_blank_maps_give_zeros(count):
    assert np.array_equal(sdf_vectors(np.zeros((count, 9, 12), np.float16)), np.zeros((count, 556)))


def test_projection_matches_scikit_learn(random):
    rows = random.normal(size=(300, 426))
    pca = PCA(213).fit(rows)
    projected = project(rows, pca.mean_, pca.components_)
    assert projected.shape == (300, 213)
    assert_allclose(projected, pca.transform(rows), atol=1e-4)


def test_fisher_vectors_match_their_definition(random):
    rows, means = random.normal(size=(50, 4)), random.normal(size=(3, 4))
    priors, deviations = np.array([0.2, 0.3, 0.5]), random.uniform(0.5, 2, (3, 4))
    joint = priors * scipy.stats.norm.pdf(rows[:, None], means, deviations).prod(axis=2)
    posteriors = (joint / joint.sum(axis=1, keepdims=True))[..., None]
    phi = (rows[:, None] - means) / deviations
    first = (posteriors * phi).sum(axis=0) / np.sqrt(priors)[:, None]
    second = (posteriors * (phi**2 - 1)).sum(axis=0) / np.sqrt(2 * priors)[:, None]
    expected = [part.ravel() / np.linalg.norm(part) for part in (first, second)]
    assert_allclose(fisher_vectors(rows, priors, means, deviations), expected, atol=1e-5)
    assert not np.any(fisher_vectors(rows[:0], priors, means, deviations))

    copies = random.integers(1, 4, 50)
    assert_allclose(
        fisher_vectors(rows, priors, means, deviations, copies),
        fisher_vectors(rows.repeat(copies, axis=0), priors, means, deviations),
        atol=1e-5,
    )


def test_bag_of_words_matches_scipy(random):
    rows, centres = random.normal(size=(200, 6)), random.normal(size=(10, 6))
    assert_allclose(bag_of_words(rows, centres), np.bincount(vq(rows, centres)[0], None, 10) / 200)
    assert bag_of_words(rows[:0], centres).tolist() == [0] * 10


def test_pose_colours_follow_time():
    wrist = np.array([[[0, 0.25, 1]], [[0.5, 0.25, 1]], [[1, 0.25, 0.5]]])
    [maps] = pose_heatmaps(wrist, np.array([0, 0.5, 1]), side=9)
    assert [np.unravel_index(each.argmax(), each.shape) for each in maps] == [
        (2, 0),
        (2, 4),
        (2, 8),
    ]
    assert_allclose(maps.max(axis=(1, 2)), [1, 1, 0.5])
    assert np.array_equal(
        pose_heatmaps(np.empty((0, 17, 3)), np.empty(0)), np.zeros((17, 3, 32, 32))
    )
