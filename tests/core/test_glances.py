import numpy as np
import pytest

from kinesight.inference.glances import Glances, order, turns


def numbered(frames, asked):
    """Each frame's encoding is its own number."""

    def encode(numbers):
        asked.extend(numbers)
        return {"frames": np.array(numbers)[:, None]}

    return Glances({"other": np.ones(1)}, frames, encode)


@pytest.mark.parametrize("frames", [1, 2, 5, 8, 33, 64])
def test_the_nearest_frame_that_was_seen_stands_in_for_each_other(frames):
    assert sorted(order(frames)) == list(range(frames))
    for count in range(1, frames + 1):
        seen = np.array(order(frames)[:count])
        gaps = np.abs(seen[turns(frames, count)] - np.arange(frames))
        assert gaps.tolist() == [np.abs(seen - frame).min() for frame in range(frames)]
        assert gaps.max() <= frames / count


def test_no_frame_is_encoded_twice_or_before_it_is_needed():
    asked = []
    glances = numbered(8, asked)
    assert glances.after(2)["frames"].ravel().tolist() == [1, 1, 1, 4, 4, 4, 4, 4]
    assert glances.after(1)["frames"].ravel().tolist() == [4] * 8
    assert asked == [4, 1]
    assert glances.after()["frames"].ravel().tolist() == sorted(asked) == list(range(8))


@pytest.mark.parametrize(
    ("best", "familiarity", "looked_at"), [(0.99, 1, 1), (0.8, 1, 3), (0.6, 1, 8), (0.99, -1, 8)]
)
def test_looking_ends_with_a_sure_lead_in_a_familiar_clip(best, familiarity, looked_at):
    asked, outputs = [], {"scores": np.array([1 - best, best]), "familiarity": familiarity}
    assert numbered(8, asked).judged(lambda inputs: outputs, {1: 3, 2: 2, 3: 1}) is outputs
    assert len(asked) == looked_at
