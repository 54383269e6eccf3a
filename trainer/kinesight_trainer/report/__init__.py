"""report.html: one file that runs no script and asks nothing of the network."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from kinesight.clips import Example
from kinesight.features import Features
from kinesight.timeline.metrics import Recording
from kinesight_trainer.report import mistakes, timelines
from kinesight_trainer.report.advice import advice
from kinesight_trainer.report.charts import line_chart, trade_off_chart
from kinesight_trainer.report.clip_map import clip_map
from kinesight_trainer.report.inputs import described_inputs
from kinesight_trainer.train import Outcome

_SHOWN_CLIPS = 12
_SHOWN_CLASSES = 500


def write_report(
    path: Path,
    outcome: Outcome,
    features: Features,
    cost: float | None,
    recordings: Sequence[Recording] = (),
) -> None:
    """`cost` is that of extraction, in CPU seconds for each second of video.

    `recordings` are the test recordings, if the metrics have a `timeline`.
    """

    def thumbnail(example: Example) -> str:
        jpeg = features.thumbnail(example.clip)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=_percent, clock=_clock)
    templates.globals.update(
        thumbnail=thumbnail, line_chart=line_chart, trade_off_chart=trade_off_chart
    )
    tested = mistakes.Answers.of(outcome, outcome.test)
    suspects = mistakes.Answers.of(outcome, outcome.validation).likely_wrong_labels()
    classes = mistakes.weakest_first(outcome.metrics["test"]["rgb_only"]["per_class"])
    details = outcome.metrics["details"]["rgb_only"]
    card, timeline = outcome.card, outcome.metrics.get("timeline")
    page = templates.get_template("report.html").render(
        card=card,
        metrics=outcome.metrics,
        details=details,
        cost=cost,
        advice=(
            timelines.advice(timeline, card.background, card.classes)
            if timeline
            else advice(outcome.metrics, tested, classes, len(suspects))
        ),
        timeline=timeline,
        strips=timelines.strips(recordings),
        curves=timeline and timelines.curves(timeline),
        colours=timeline and {label: n for n, label in enumerate(timeline["classes"])},
        classes=classes,
        confusions=tested.confusions(),
        mistakes=tested.mistakes(),
        suspects=suspects,
        inputs=described_inputs(details),
        map={} if card.has_temporal else clip_map(outcome, features),
        shown_clips=_SHOWN_CLIPS,
        shown_classes=_SHOWN_CLASSES,
    )
    # A file's name need not be valid Unicode.
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours = f"{minutes // 60}:" if minutes >= 60 else ""
    return f"{hours}{minutes % 60:0{2 if hours else 1}}:{tenths / 10:04.1f}"


def _percent(share: float | None, decimals: int = 0) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.{decimals}%}"
