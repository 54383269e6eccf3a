"""What to do next, in plain sentences drawn from the figures."""

from collections.abc import Iterator
from typing import Any

from kinesight_trainer.report.mistakes import Answers

Figures = dict[str, Any]

_MOST_SENTENCES = 5
_WIDE_INTERVAL = 0.15
_CLEAR_GAP = 0.05
_WEAK_RECALL = 0.85
_FEW_CLIPS_PER_CLASS = 20


def advice(
    metrics: Figures, tested: Answers, classes: list[Figures], suspects: int
) -> list[tuple[str, str]]:
    """Pairs of what to do and why, the most pressing first. `classes` starts with the weakest."""
    found = [
        *_on_trust(metrics, tested),
        *_on_labels(tested, classes, suspects),
        *_on_amount(metrics, tested),
        *_on_models(metrics),
    ]
    last = ("Try it on new video.", "Run “kinesight predict VIDEO --model FOLDER”.")
    return [*found[: _MOST_SENTENCES - 1], last]


def _on_trust(metrics: Figures, tested: Answers) -> Iterator[tuple[str, str]]:
    accuracy = metrics["test"]["rgb_only"]["accuracy"]
    unknown = {label for e in tested.examples for label in e.labels} - {*tested.task.classes}
    if unknown:
        more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        yield (
            f"Add training clips of “{min(unknown)}”{more}.",
            "The model cannot name a label that only test clips have.",
        )
    clean = (metrics["leak_free_test"] or {}).get("rgb_only")
    if clean and clean["accuracy"] <= accuracy - _CLEAR_GAP:
        yield (
            f"Expect nearer {clean['accuracy']:.0%} than {accuracy:.0%} on new scenes.",
            f"That is the accuracy on the {_count(clean['clips'], 'test clip')} from groups that "
            "the model was not trained on.",
        )


def _on_labels(tested: Answers, classes: list[Figures], suspects: int) -> Iterator[tuple[str, str]]:
    if suspects:
        yield (
            f"Check {_count(suspects, 'label')}.",
            "The model firmly disagrees with the clips under “Likely wrong labels”.",
        )
    weakest = next((row for row in classes if row["recall"] < _WEAK_RECALL), None)
    if weakest:
        found = round(weakest["recall"] * weakest["clips"])
        other, times = tested.taken_for(weakest["label"])
        yield (
            f"Add more varied clips of “{weakest['label']}”.",
            f"The model found {found} of its {_count(weakest['clips'], 'test clip')}"
            + (f", and took {times} for “{other}”." if times else "."),
        )


def _on_amount(metrics: Figures, tested: Answers) -> Iterator[tuple[str, str]]:
    served = metrics["test"]["rgb_only"]
    low, high = served["accuracy_interval"]
    if high - low > _WIDE_INTERVAL:
        yield (
            "Test on more clips before you rely on it.",
            f"With {_count(served['clips'], 'test clip')}, the true accuracy may lie anywhere "
            f"from {low:.0%} to {high:.0%}.",
        )
    per_class = metrics["clips"]["labelled"] / len(tested.task.classes)
    if per_class < _FEW_CLIPS_PER_CLASS and served["accuracy"] < _WEAK_RECALL:
        yield "Label more clips.", f"The model learnt from only {per_class:.2g} a class on average."


def _on_models(metrics: Figures) -> Iterator[tuple[str, str]]:
    served, exact = metrics["test"]["rgb_only"], metrics["test"].get("exact")
    if exact and exact["accuracy"] >= served["accuracy"] + _CLEAR_GAP:
        yield (
            "Where accuracy matters more than speed, serve it with mode=exact.",
            f"It was right on {exact['accuracy']:.0%} of test clips against "
            f"{served['accuracy']:.0%}.",
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
