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
    "majority_accuracy": "  of the commonest answer",
    "segment_f1": "segment F1",
    "event_recall": "event recall",
}


def show_training(metrics: Figures) -> None:
    served = metrics["test"]["rgb_only"]
    show(f"Your model is right on {served['accuracy']:.1%} of {served['clips']} test clips.", "")
    _show_clips("Test clips", metrics["test"])
    if metrics["leak_free_test"]:
        _show_clips("Of groups not trained on", metrics["leak_free_test"])
    exact = " exact: with the real teachers too." if "exact" in metrics["test"] else ""
    show(f"probe: the backbone alone. rgb_only: your model.{exact}")
    if not metrics["validation"]:
        show("There were too few groups to hold any out for validation, so nothing was tuned.")
    if metrics["fell_back_to_probe"]:
        show("The probe did better on validation clips, so it is the model that is served.")
    if alarms := metrics["false_alarms"]:
        show(
            f"Timelines report scores from {alarms['value']:.2f}. The {60 * alarms['hours']:.1f} "
            "minutes of validation clips bound false alarms at "
            f"{alarms['per_hour_high']:.0f} an hour."
        )


def show_summary(summary: Figures) -> None:
    means, spreads = summary["test"], summary["standard_deviation"]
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
    for key, name in _TIMELINE_ROWS.items():
        _row(f"  {name}", [_percent(each[key]) for each in columns])
    _row("  false alarms", [str(each["false_alarms"]) for each in columns])
    _row("    an hour", [f"{each['false_alarms_per_hour']:.1f}" for each in columns])
    intervals = (each["false_alarms_per_hour_interval"] for each in columns)
    _row("    95% interval", [f"{low:.1f} to {high:.1f}" for low, high in intervals])


def _row(title: str, cells: list[str]) -> None:
    show((title.ljust(30) + "".join(f" {cell:>14}" for cell in cells)).rstrip())


def _percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{fraction:.1%}"
