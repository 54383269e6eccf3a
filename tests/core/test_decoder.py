import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import UsageError
from kinesight.inference.model_card import ModelCard
from kinesight.presets import Preset
from kinesight.timeline.decoder import Decoder, Span, parse_threshold, viterbi
from kinesight.timeline.recording import decoded

STICKY = np.log(np.full((4, 4), 0.01) + 0.96 * np.eye(4))[None]


def card(transitions=STICKY, **fields):
    fields = {"classes": ("fall", "lying", "other"), "background": "other"} | fields
    preset = Preset(by_time=True)
    return ModelCard(version="", preset=preset, transitions=transitions.tolist(), **fields)


def spans(*runs, unknown=()):
    """From (snippets, scores) to a span for each snippet."""
    rows = [scores for count, scores in runs for _ in range(count)]
    return [Span(5 * at, 5 * at + 5, list(row), at in unknown) for at, row in enumerate(rows)]


def found(spans, card, threshold=None, **options):
    [timeline] = decoded(spans, card, len(spans) / 3, [threshold], **options)
    return [(each.label, round(3 * each.start), round(3 * each.end)) for each in timeline]


FALL, LYING, QUIET = (0.9, 0.05, 0.05), (0.05, 0.9, 0.05), (0.02, 0.02, 0.96)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_viterbi_finds_the_best_of_all_paths(seed, steps):
    random = np.random.default_rng(seed)
    emissions, transitions = random.normal(size=(steps, 2, 3)), random.normal(size=(2, 3, 3))
    path = viterbi(emissions, transitions, None)[0]
    for chain in range(2):
        paths = np.array([*itertools.product(range(3), repeat=steps)])
        totals = emissions[np.arange(steps), chain, paths].sum(axis=1)
        totals += transitions[chain, paths[:, :-1], paths[:, 1:]].sum(axis=1)
        assert path[:, chain].tolist() == paths[totals.argmax()].tolist()


def test_a_flicker_is_smoothed_away_and_a_sure_brief_event_is_not():
    flicker = spans((50, LYING), (1, (0.6, 0.3, 0.1)), (50, LYING))
    assert found(flicker, card()) == [("lying", 0, 101)]
    brief = spans((50, QUIET), (3, (0.98, 0.01, 0.01)), (50, QUIET))
    assert found(brief, card()) == [("fall", 50, 53)]


def test_the_order_settles_a_doubt_but_yields_to_evidence():
    order = STICKY.copy()
    order[0, 2, 1] = np.log(1e-5)  # Nobody was ever seen lying without falling first.
    doubt = spans((20, QUIET), (3, (0.4, 0.5, 0.1)), (20, LYING))
    assert [label for label, *_ in found(doubt, card(order))] == ["fall", "lying"]
    plain = spans((20, (1e-4, 1e-4, 0.9998)), (20, (1e-4, 0.9998, 1e-4)))
    assert found(plain, card(order)) == [("lying", 20, 40)]


@pytest.mark.parametrize(
    ("threshold", "labels"),
    [
        (None, ["lying"]),
        (0.95, []),
        ({"Fall": 0.2}, ["fall", "lying"]),
        ({"fall": 0.45}, ["lying"]),
        ({"": 0.95, "fall": 0.2}, ["fall"]),
    ],
)
def test_an_action_is_reported_from_its_threshold(threshold, labels):
    faint = spans((20, QUIET), (20, (0.4, 0.0, 0.6)), (20, QUIET), (20, LYING))
    assert [label for label, *_ in found(faint, card(), threshold)] == labels


def test_a_low_threshold_does_not_erase_a_likelier_action():
    faint = spans((20, (0.11, 0.63, 0.26)), (20, (0.05, 0.0, 0.95)), (20, (0.11, 0.0, 0.89)))
    assert found(faint, card(), {"fall": 0.1}) == [("lying", 0, 20), ("fall", 40, 60)]


def test_a_threshold_keeps_or_drops_a_segment_whole():
    wavering = spans(*[(5, (0.95, 0.02, 0.03)), (5, (0.55, 0.2, 0.25))] * 3)
    assert found(wavering, card(), 0.7) == [("fall", 0, 30)]
    assert found(wavering, card(), 0.8) == []


@pytest.mark.parametrize("text", ["high", "1.5", "nan", "flying=0.3", "other=0.3"])
def test_a_wrong_threshold_is_refused(text):
    with pytest.raises(UsageError, match="A threshold"):
        Decoder(card(), parse_threshold([text]))


def test_unknown_time_has_no_segment_and_is_counted():
    [timeline] = decoded(spans((60, LYING), unknown=range(15, 45)), card(), 20, [None])
    assert [(each.start, each.end) for each in timeline] == [(0, 5), (15, 20)]
    assert timeline.unknown_seconds == 10


def test_each_label_of_a_multi_label_model_has_its_own_chain():
    chains = np.log(np.tile([[0.95, 0.05], [0.05, 0.95]], (3, 1, 1)))
    scores = spans((10, (0.9, 0.1, 0)), (10, (0.9, 0.9, 0)), (10, (0.1, 0.9, 0)))
    assert found(scores, card(chains, task="multi")) == [("fall", 0, 20), ("lying", 10, 30)]


def test_a_live_start_is_told_one_snippet_later():
    decoder = Decoder(card(), live=True)
    told = [len(decoder.add([span])) for span in spans((9, QUIET), (9, (0.99, 0.005, 0.005)))]
    assert told.index(1) == 10
