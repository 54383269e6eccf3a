import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from sklearn.metrics import confusion_matrix

from kinesight.clips import Clip, Example
from kinesight.features import Facts, Features, feature_key
from kinesight.inference.model_card import ModelCard
from kinesight.presets import Preset
from kinesight.specs.teachers import THUMBNAILS
from kinesight.store import Store
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.report import write_report
from kinesight_trainer.report.mistakes import Answers
from kinesight_trainer.train import Outcome, Scored

CLIPS = [Clip(f"{number:064x}") for number in range(8)]
PAPER_DETAILS = {
    "weights": {"haf": 0.5, "idt": 0.3, "sdf_motion": 0.2},
    "hallucination": {"hallucinated_idt": 0.42, "hallucinated_sdf_motion": -0.05},
    "stream_accuracy": {"idt": 0.8, "sdf_motion": 0.4},
    "training_loss": {"labels": [2.0, 1.0, 0.7], "streams": [1.0, 0.9, float("nan")]},
    "validation_loss": [2.1, 1.4, 1.2],
    "beta": 3.25,
    "beta_search": [
        {"epoch": 11, "low": 0, "high": 50, "tried": [[19, 0.7], [31, 0.6]]},
        {"epoch": 12, "low": 0, "high": 31, "tried": [[12, 0.8], [19, 0.7]]},
    ],
    "node_weights": [[0.5], [0.25, 0.05], [0.0, 0.1, 0.1, 0.0]],
}


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    features = Features(Store(tmp_path_factory.mktemp("store")), Preset())
    random, one = np.random.default_rng(0), np.array([7])
    for clip in CLIPS:
        features.put_facts(clip.video_id, Facts(64, 48, 1.0))
        jpeg = cv2.imencode(".jpg", random.integers(0, 255, (48, 64, 3), np.uint8))[1]
        stored = {
            THUMBNAILS: {"tick": one, "jpeg": jpeg[None], "length": np.array([len(jpeg)])},
            features.preset.backbone: {"frames": random.normal(size=(5, 16)).astype(np.float32)},
        }
        for spec, arrays in stored.items():
            features.store.put_arrays(feature_key(clip.video_id, spec, range(15)), arrays)
    return features


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, features, tmp_path):
    """Opens an outcome's report on a phone, where it must fit and ask for nothing else."""

    def open_report(outcome, cost=0.25):
        path = tmp_path / "report.html"
        write_report(path, outcome, features, cost)
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].every(image => image.naturalWidth >= 64)")
        return page

    return open_report


def scored(labels, scores, prefix="clip"):
    examples = [
        Example(CLIPS[n % len(CLIPS)], f"{prefix}{n}.mp4", (one,) if isinstance(one, str) else one)
        for n, one in enumerate(labels)
    ]
    return Scored(examples, dict.fromkeys(("probe", "rgb_only", "exact"), np.array(scores)))


def outcome_of(task, test, validation=None, details=None):
    def measured(side):
        return side.figures(task, {})

    metrics = {
        "clips": {"labelled": 100, "unlabelled": 0, "test": len(test.examples)},
        "test": measured(test),
        "validation": validation and measured(validation),
        "leak_free_test": None,
        "fell_back_to_probe": False,
        "false_alarms": None,
        "details": {"pathway": {}, "rgb_only": details or {}, "exact": None},
    }
    card = ModelCard(version="0", task=task.name, classes=task.classes, preset=Preset())
    nothing = Scored([], {"rgb_only": np.empty((0, len(task.classes)))})
    return Outcome(card, task, metrics, validation or nothing, test)


def sections(page):
    return page.evaluate("[...document.querySelectorAll('section')].map(section => section.id)")


def test_the_report_tells_what_the_figures_say(opened):
    test = scored(["run"] * 3 + ["walk"], [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]], "test")
    validation = scored(["run", "walk", "walk"], [[0.8, 0.2], [0.95, 0.05], [0.55, 0.45]], "val")
    page = opened(outcome_of(Task("single", ("run", "walk")), test, validation, PAPER_DETAILS))
    assert page.inner_text("h1") == "Right on 50.0% of 4 test clips"
    first, second, *_ = page.locator("#next li").all_inner_texts()
    assert first.startswith("Check 1 label.")
    assert "“run”. The model found 1 of its 3 test clips, and took 2 for “walk”." in second
    assert page.locator("#mistakes li > small").all_inner_texts() == ["test2.mp4", "test1.mp4"]
    assert page.locator("#suspects li > small").all_inner_texts() == ["val1.mp4"]
    assert page.locator(".matrix tr + tr td").all_inner_texts() == ["1", "2", "", "1"]
    assert page.locator("#classes .bar").all_inner_texts() == ["100%", "33%", "33%", "100%"]
    assert "0.25 CPU-seconds" in page.inner_text("#models")
    assert "commonest answer would be right on 75.0%" in page.inner_text("header")
    assert page.locator(".chart img").count() == 4
    assert page.locator("#map circle").count() == 7
    assert page.locator("#map .wrong").count() == 4
    idt = page.locator("#streams tr", has_text="idt").locator(".bar")
    assert idt.all_inner_texts() == ["30%", "0.42", "80%"]
    assert "β = 3.25" in page.inner_text("#beta")
    assert page.locator("#pyramid span").count() == 7


def test_missing_parts_are_absent(opened):
    test = scored(["run", "walk"], [[0.9, 0.1], [0.3, 0.7]])
    del test.scores["exact"]
    page = opened(outcome_of(Task("single", ("run", "walk")), test), cost=None)
    assert sections(page) == ["next", "models", "classes", "confusion"]
    assert page.locator("#models h3").all_inner_texts() == ["probe", "rgb_only"]
    assert "CPU-seconds" not in page.inner_text("main")


def test_labels_and_names_stay_text(opened):
    labels = ("<script>alert(1)</script>", '"><img src=x>', "{{ 7 * 7 }}", "=1+1", "W" * 200)
    test = scored([*labels, "<b>untaught"], np.eye(5)[[1, 2, 3, 4, 0, 0]], "</title><b>\udcff")
    page = opened(outcome_of(Task("single", labels), test, test))
    assert sorted(page.locator("#classes tbody th").all_inner_texts()) == sorted(labels)
    assert "Add training clips of “<b>untaught”." in page.inner_text("#next")
    assert page.locator("#mistakes li > small").first.inner_text().startswith("</title><b>")


def test_several_labels_follow_their_thresholds(opened):
    side = scored([("a", "b"), ("a",), ("c",)], [[0.9, 0.3, 0], [0.9, 0.1, 0.8], [0, 0, 0.05]])
    outcome = outcome_of(Task("multi", ("a", "b", "c")), side, side)
    card = outcome.card.model_copy(update={"class_thresholds": (0.5, 0.2, 0.5)})
    page = opened(replace(outcome, card=card))
    told = [" ".join(text.split()) for text in page.locator("#mistakes li").all_inner_texts()]
    assert told == ["Label c Missed c 5% clip2.mp4", "Label a Added c 80% clip1.mp4"]
    assert "mAP" in page.inner_text(".served")


def test_verbs_and_nouns_have_their_own_matrices(opened):
    task = Task("verb_noun", ("close door", "open door", "open jar"))
    page = opened(outcome_of(task, scored(task.classes, np.eye(3)[[0, 2, 2]])))
    _, verbs, nouns = (m.locator("tr + tr td") for m in page.locator(".matrix").all())
    assert verbs.all_inner_texts() == ["1", "", "", "2"]
    assert nouns.all_inner_texts() == ["1", "1", "", "1"]


def test_a_large_data_set_gives_a_small_report(opened, tmp_path):
    task = Task("single", tuple(f"action number {n}" for n in range(400)))
    random = np.random.default_rng(0)
    truth = random.integers(0, 400, 5000)
    said = np.where(random.random(5000) < 0.7, truth, random.integers(0, 400, 5000))
    said[truth == 123] = 321
    side = scored([task.classes[n] for n in truth], np.eye(400, dtype=np.float32)[said])
    page = opened(outcome_of(task, replace(side, scores={"rgb_only": side.scores["probe"]}), side))
    assert (tmp_path / "report.html").stat().st_size < 500_000
    columns = page.locator(".matrix [scope=col]").all_inner_texts()
    assert len(columns) == 24
    assert columns[:2] == ["action number 123", "action number 321"]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_confusion_is_sklearns(pairs):
    truth, said = np.transpose(pairs)
    task = Task("single", tuple("abcd"))
    test = scored([task.classes[n] for n in truth], np.eye(4)[said])
    [matrix] = Answers.of(outcome_of(task, test), test).confusions()
    assert (matrix.counts == confusion_matrix(truth, said, labels=range(4))).all()


def test_a_class_that_the_model_lacks_lowers_the_means_over_classes():
    test = scored(["run", "walk", "swim", "fly"], [[1, 0], [0, 1], [1, 0], [1, 0]])
    found = test.figures(Task("single", ("run", "walk")), {})["rgb_only"]
    assert (found["accuracy"], found["macro_recall"]) == (0.5, 0.5)
    assert found["macro_f1"] == pytest.approx((0.5 + 1) / 4)
