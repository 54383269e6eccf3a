"""The work of the jobs whose subject is a data set: training, and comparing models."""

import os
from collections.abc import Callable
from typing import Any

from kinesight.jobs.records import Job
from kinesight.settings import Settings
from kinesight.storage.catalogue import Catalogue
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_workflows.extras import require_extras
from kinesight_workflows.loaded_models import machine_faults
from kinesight_workflows.progress import OnProgress, Progress

Result = dict[str, Any]
Work = Callable[[Job, Settings, OnProgress], Result]

_NICENESS = 5
_MOST_NOTES, _MOST_MISTAKES = 50, 1000
# The share of the remaining progress that a stage takes. How many will follow is not known.
_SHARES, _USUAL_SHARE = {"Checking": 0.03, "Extracting": 0.5, "Predicting": 0.5}, 0.3


class Stages:
    """Turns a workflow's progress into a stage and one fraction. Sentences are kept as notes."""

    def __init__(self) -> None:
        self.current, self.fraction = "Starting", 0.0
        self.notes: list[str] = []
        self._from = self._to = 0.0

    def add(self, progress: Progress) -> None:
        if progress.fraction is None and (progress.text.endswith(".") or ": " in progress.text):
            self.notes = [*self.notes, progress.text][:_MOST_NOTES]
            return
        if progress.text != self.current:
            self.current, self._from = progress.text, self._to
            self._to += (1 - self._to) * _SHARES.get(progress.text, _USUAL_SHARE)
        self.fraction = round(self._from + (progress.fraction or 0) * (self._to - self._from), 3)


def run(settings: Settings, work: Work, job: Job, on_progress: OnProgress) -> Result:
    """The program of the job's own process, which gives way to predictions on the same cores."""
    require_extras("worker", "trainer")
    if os.name == "posix":
        os.nice(_NICENESS)
    # The labels may have changed while the job waited.
    revision = Catalogue(Store(settings.store_url)).revision(job.subject)
    with machine_faults():
        return work(job, settings, on_progress) | {"revision": revision}


def training(job: Job, settings: Settings, on_progress: OnProgress) -> Result:
    from kinesight_workflows.train import train

    preset = job.parameters["preset"]
    done = train(job.subject, preset=preset, settings=settings, on_progress=on_progress)
    return {"version": done.metrics["model"], "left_out": done.left_out}


def comparison(job: Job, settings: Settings, on_progress: OnProgress) -> Result:
    """What `evaluate` gives, always as a list of `models`, with an interval for each class."""
    from kinesight_workflows.evaluate import evaluate

    registry = Registry(Store(settings.store_url))
    versions = job.parameters["models"]
    folders = [registry.folder(each, settings.cache_dir, to_evaluate=True) for each in versions]
    by_time = all("timeline" in (registry.get(each).metrics or {}) for each in versions)
    result = evaluate(
        job.subject,
        folders,
        timeline=by_time,
        from_store=True,
        settings=settings,
        on_progress=on_progress,
    )
    difference = result.pop("difference", None)
    models = result.get("models") or [result]
    for model in models:
        figures = model["timeline"] if by_time else model["test"]["rgb_only"]
        model["mistakes"] = (model.get("mistakes") or figures.pop("mistakes", []))[:_MOST_MISTAKES]
        _add_intervals(figures)
    return {"models": models, "difference": difference}


def _add_intervals(figures: Result) -> None:
    """Wilson's for recall and Garwood's for false alarms, both at 95%."""
    from scipy.stats import binomtest

    from kinesight.timeline.metrics import poisson_interval

    for each in (figures.get("classes") or figures.get("per_class", {})).values():
        if count := each.get("events", each.get("clips")):
            interval = binomtest(round(each["recall"] * count), count).proportion_ci(0.95, "wilson")
            each["recall_interval"] = [float(interval.low), float(interval.high)]
        if "false_alarms" in each:
            counts = poisson_interval(each["false_alarms"])
            each["false_alarms_per_hour_interval"] = [n / figures["hours"] for n in counts]
