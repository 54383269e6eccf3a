"""Prints models' figures."""

from typing import Any

from kinesight_cli.output import show

Figures = dict[str, Any]

_ROWS = {
    "mean_average_precision": "mAP",
    "video_mean_average_precision": "mAP of whole videos",
    "accuracy": "accuracy",
    "majority_accuracy": "  of the commonest answer",
    "macro_recall": "mean class recall",
    "macro_f1": "mean class F1",
    "verb_accuracy": "verb accuracy",
    "noun_accuracy": "noun accuracy",
}
_TIMELINE_ROWS = {
    "frame_accuracy": "frame accuracy",
    "empty_accuracy": "  of an empty timeline",
    "majority_accuracy": "  of the commonest answer",
    "segment_f1": "segment F1",
    "event_recall": "event recall",
    "unknown_share": "time called unknown",
}
_SHOWN_CLASSES = 30


def show_training(metrics: Figures) -> None:
    served = metrics["test"]["rgb_only"]
    if timeline := metrics.get("timeline"):
        minutes, empty = 60 * timeline["hours"], timeline["empty_accuracy"]
        show(
            f"Your model is right for {timeline['frame_accuracy']:.1%} of {minutes:.1f} minutes of "
            f"test recordings. An empty timeline would be right for {empty:.1%}.",
            "",
        )
        _show_timelines({metrics["method"]: timeline})
        show("")
    else:
        show(
            f"Your model is right on {served['accuracy']:.1%} of {served['clips']} test clips.", ""
        )
    _show_clips("Test ranges, one by one" if timeline else "Test clips", metrics["test"])
    if metrics["leak_free_test"]:
        _show_clips("Of groups not trained on", metrics["leak_free_test"])
    exact = " exact: with the real teachers too." if "exact" in metrics["test"] else ""
    show(f"probe: the backbone alone. rgb_only: your model.{exact}")
    if len(tried := metrics.get("method_validation") or {}) > 1:
        shares = "; ".join(
            f"{n} {each['frame_accuracy']:.1%}, {each['segment_f1']:.1%}"
            for n, each in tried.items()
        )
        show(f"Validation chose {metrics['method']}, by frame accuracy and segment F1 ({shares}).")
    if metrics["method"] == "windows" and not metrics["validation"]:
        show("There were too few groups to hold any out for validation, so nothing was tuned.")
    if metrics["fell_back_to_probe"]:
        show("The probe did better on validation clips, so it is the model that is served.")
    if alarms := metrics["false_alarms"]:
        show(alarms["summary"])


def show_summary(summary: Figures) -> None:
    means, spreads = summary["test"], summary["standard_deviation"]
    if timeline := summary.get("timeline"):
        _row(f"Mean of {len(summary['runs'])} runs, in %", ["timelines"])
        for key, name in _TIMELINE_ROWS.items():
            if (spread := summary["timeline_standard_deviation"].get(key)) is not None:
                _row(f"  {name}", [f"{100 * timeline[key]:.1f} +- {100 * spread:.1f}"])
    _row(f"Mean of {len(summary['runs'])} runs, in %", list(means))
    for key, name in _ROWS.items():
        if key in means["rgb_only"]:
            cells = [f"{100 * means[m][key]:.1f} +- {100 * spreads[m][key]:.1f}" for m in means]
            _row(f"  {name}", cells)
    show("After +- is the standard deviation over the runs.")


def show_evaluation(result: Figures, folders: list[str]) -> None:
    models = dict(zip(("first", "second"), result.get("models", []), strict=False))
    for (name, each), folder in zip(models.items(), folders, strict=False):
        show(f"The {name} model is {folder} ({each['model']}).")
    if "timeline" in models.get("first", result):
        _show_timelines({name: m["timeline"] for name, m in (models or {"": result}).items()})
    elif not models:
        _show_clips("Clips", result["test"])
    else:
        for mode in models["first"]["test"]:
            title = "Clips" if mode == "rgb_only" else "In exact mode"
            _show_clips(title, {name: each["test"][mode] for name, each in models.items()})
    if difference := result.get("difference"):
        gain = difference.get("accuracy", difference.get("frame_accuracy"))
        show(f"The second model's accuracy differs from the first's by {100 * gain:+.1f} points.")
        if difference["interval"]:
            low, high = difference["interval"]
            verdict = "so it may be chance" if low <= 0 <= high else "which excludes 0"
            show(f"The 95% interval is {100 * low:+.1f} to {100 * high:+.1f}, {verdict}.")
            if (videos := result["models"][0].get("timeline", {}).get("videos", 99)) < 8:
                show(f"It is drawn from only {videos} recordings, so it may be too narrow.")


def _show_clips(title: str, by_model: dict[str, Figures]) -> None:
    columns = list(by_model.values())
    _row(f"{title} ({columns[0]['clips']})", list(by_model))
    for key, name in _ROWS.items():
        if any(each.get(key) is not None for each in columns):
            _row(f"  {name}", [_percent(each.get(key)) for each in columns])
        if key == "accuracy":
            intervals = (each["accuracy_interval"] for each in columns)
            _row("    95% interval", [f"{100 * low:.0f} to {high:.0%}" for low, high in intervals])


def _show_timelines(by_model: dict[str, Figures]) -> None:
    columns = list(by_model.values())
    _row(f"Events ({columns[0]['events']} in {60 * columns[0]['hours']:.1f} min)", list(by_model))
    rows = _TIMELINE_ROWS
    if "subjects" in columns[0]:
        rows = {"tracked_share": "subject-time tracked"} | rows
        rows["frame_accuracy"] = "subject-time right"
        del rows["unknown_share"]
    for key, name in rows.items():
        _row(f"  {name}", [_percent(each[key]) for each in columns])
    _row("  false alarms", [str(each["false_alarms"]) for each in columns])
    _row("    an hour", [f"{each['false_alarms_per_hour']:.1f}" for each in columns])
    intervals = (each["false_alarms_per_hour_interval"] for each in columns)
    _row("    95% interval", [f"{low:.1f} to {high:.1f}" for low, high in intervals])
    if len(columns) == 1:
        _show_classes(columns[0]["classes"])
    if columns[0].get("tracked_share", 1) < 0.5:
        show("Most subjects were not found. If they are not people, use --subject-kind.")


def _show_classes(classes: dict[str, Figures]) -> None:
    _row("By class", ["events", "recall", "false an hour", "delay"])
    for label, each in list(classes.items())[:_SHOWN_CLASSES]:
        delay = "undefined" if each["delay_seconds"] is None else f"{each['delay_seconds']:.1f} s"
        alarms = f"{each['false_alarms_per_hour']:.1f}"
        _row(f"  {label}", [str(each["events"]), _percent(each["recall"]), alarms, delay])
    if len(classes) > _SHOWN_CLASSES:
        show(f"  --json lists all {len(classes)} classes.")


def _row(title: str, cells: list[str]) -> None:
    show((title.ljust(30) + "".join(f" {cell:>14}" for cell in cells)).rstrip())


def _percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{fraction:.1%}"
