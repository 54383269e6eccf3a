import numpy as np
import pytest
import torch

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import Interval
from kinesight.inference.temporal import LIVE_LOOKAHEAD, REACH
from kinesight.sampling.snippets import histograms
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.evaluation.false_alarms import timeline_threshold
from kinesight_trainer.optimiser import orthogonalised
from kinesight_trainer.pathway import model as pathway
from kinesight_trainer.temporal import network
from kinesight_trainer.temporal.pseudo_labels import unlabelled_stretches
from kinesight_trainer.temporal.targets import targets_of, transitions

TASK = Task("single", ("fall", "idle", "sit"))


def interval(start, end, label=None, kind=None, split="train"):
    return Interval(
        start, end, kind or ("range" if label else "gap"), (label,) if label else (), split
    )


def marks(targets):
    """A letter for each snippet: its class's first, "n" for none, or "." if it does not count."""
    pairs = zip(targets.truth, targets.weights, strict=True)
    return "".join("fisn"[row.argmax()] if weight else "." for row, weight in pairs)


def test_snippets_and_the_pathway_sum_up_flow_alike():
    steps = np.random.default_rng(0).uniform(0, 0.2, (2, 36, 48, 3)).astype(np.float32)
    expected = pathway.histograms(torch.tensor(steps[None]))[0].permute(1, 2, 0).sqrt() * 64
    np.testing.assert_allclose(histograms(steps), expected, atol=0.51)


@pytest.mark.parametrize(("live", "ahead"), [(False, REACH), (True, LIVE_LOOKAHEAD)])
def test_the_network_reaches_as_far_as_the_scorer_assumes(live, ahead):
    values = torch.randn(200, network.WIDTH, requires_grad=True)
    network.TemporalConvolutions(3, live=live)(values)[100].sum().backward()
    reached = values.grad.abs().sum(dim=1).nonzero().ravel() - 100
    assert (reached.min(), reached.max()) == (ahead - 2 * REACH, ahead)


def test_pieces_in_one_batch_do_not_see_each_other(monkeypatch):
    monkeypatch.setattr(network, "_DROPOUT", 0)
    convolutions, values = network.TemporalConvolutions(3, live=False), torch.randn(50, 64)
    together = convolutions(values, (torch.arange(50) >= 7).long())
    torch.testing.assert_close(together, torch.cat([*map(convolutions, values.split([7, 43]))]))


def test_muon_gives_every_direction_about_the_same_size():
    torch.manual_seed(0)
    sizes = torch.linalg.svdvals(
        orthogonalised(torch.logspace(0, 1, 16)[:, None] * torch.randn(16, 64))
    )
    assert 0.6 < sizes.min() < sizes.max() < 1.3


def test_only_what_is_known_and_not_tested_is_learned():
    video = [
        interval(0, 1),
        interval(1, 2, "sit"),
        interval(2, 2.3),
        interval(2.3, 3, "sit"),
        interval(3, 4, kind="range"),
        interval(4, 4.02),
        interval(4.02, 4.1, "fall"),
        interval(4.1, 5),
        interval(5, 6, split="test"),
        interval(6, 7, "fall", split="test"),
    ]
    [targets] = targets_of([(video, 21)], TASK, "idle")
    assert marks(targets) == "iiisss.ss...fii......"


@pytest.mark.parametrize(("background", "kind"), [(None, "gap"), ("idle", "open_gap")])
def test_gaps_that_may_hide_actions_count_for_little(background, kind):
    [targets] = targets_of(
        [([interval(0, 10, "sit"), interval(10, 110, kind=kind)], 330)], TASK, background
    )
    assert marks(targets) == "s" * 30 + ("i" if background else "n") * 300
    assert targets.weights[30:].sum() == pytest.approx(0.3 * 30)


def test_an_order_never_seen_is_unlikely_but_possible():
    video = [interval(n, n + 1, ("sit", "fall", "idle")[n % 3]) for n in range(30)]
    [order] = transitions(targets_of([(video, 90)], TASK, "idle"), TASK)
    assert order[2, 2] > order[2, 0] > order[2, 1] > -20


@pytest.mark.parametrize(
    ("per_hour", "value", "recall"), [(9, 0, 0.9), (4, 0.6, 0.8), (0, 0.9, 0.3)]
)
def test_the_threshold_is_the_lowest_at_which_timelines_keep_the_rate(per_hour, value, recall):
    def row(threshold, alarms, recall):
        rate = {"false_alarms_per_hour": alarms, "false_alarms_per_hour_interval": [0, alarms + 4]}
        return rate | {
            "threshold": threshold,
            "false_alarms": alarms,
            "event_recall": recall,
            "hours": 1,
        }

    curve = [
        row(0.3, 20, 1),
        row(0.6, 4, 0.8),
        row(0.7, 3, 0.7),
        row(0.8, 2, 0.5),
        row(0.9, 1, 0.3),
    ]
    chosen = timeline_threshold(per_hour, row(None, 8, 0.9) | {"thresholds": curve})
    assert (chosen.value, chosen.recall, chosen.recall_without) == (value, recall, 0.9)


def test_unlabelled_footage_is_bounded_spread_over_recordings_and_never_tested():
    seconds = {"labelled": 100, "tested": 100, "brief": 25, "long": 7200}
    examples = [
        Example(Clip("labelled", 1, 5), "a", ("sit",), "train"),
        Example(Clip("labelled", 20, 90), "a", (), "train"),
        Example(Clip("tested"), "b", (), "test"),
        Example(Clip("brief", 3, 22), "c", (), "train"),
        Example(Clip("long"), "d", (), "train"),
    ]
    clips = [e.clip for e in unlabelled_stretches(Dataset(examples=examples, seconds=seconds))]
    assert Clip("brief", 10, 22) in clips
    assert sorted(clip.video_id for clip in clips) == ["brief"] + ["long"] * 7
    assert not unlabelled_stretches(Dataset(examples=examples, seconds=seconds | {"labelled": 999}))
