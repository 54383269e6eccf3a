"""Prints the figures of several models side by side."""

from typing import Any

from kinesight_cli.output import show

_ROWS = {
    "mean_average_precision": "mAP",
    "video_mean_average_precision": "mAP of whole videos",
    "accuracy": "accuracy",
    "macro_recall": "mean class recall",
    "macro_f1": "mean class F1",
    "verb_accuracy": "verb accuracy",
    "noun_accuracy": "noun accuracy",
}


def show_figures(title: str, by_model: dict[str, dict[str, Any]]) -> None:
    first = next(iter(by_model.values()))
    show(f"{title} ({first['clips']})".ljust(30) + "".join(f"{name:>12}" for name in by_model))
    for key, name in _ROWS.items():
        if first.get(key) is not None:
            show(f"  {name:28}" + "".join(f"{each[key]:12.1%}" for each in by_model.values()))
        if key == "accuracy":
            intervals = (each["accuracy_interval"] for each in by_model.values())
            spans = "".join(f"{100 * low:.0f} to {high:.0%}".rjust(12) for low, high in intervals)
            show(f"    {'95% interval':26}{spans}")


def show_summary(metrics: dict[str, Any]) -> None:
    means, spreads = metrics["test"], metrics["standard_deviation"]
    title = f"Mean of {len(metrics['runs'])} runs, in %"
    show(title.ljust(30) + "".join(f"{model:>14}" for model in means))
    for key, name in _ROWS.items():
        if key in means["rgb_only"]:
            cells = (f"{100 * means[m][key]:.1f} +- {100 * spreads[m][key]:.1f}" for m in means)
            show(f"  {name:28}" + "".join(f"{cell:>14}" for cell in cells))
    show("After +- is the standard deviation over the runs.")


def show_training(metrics: dict[str, Any]) -> None:
    show_figures("Test clips", metrics["test"])
    if metrics["leak_free_test"]:
        show_figures("Of groups not trained on", metrics["leak_free_test"])
    exact = " exact: with the real teachers too." if "exact" in metrics["test"] else ""
    show(f"probe: the backbone alone. rgb_only: your model.{exact}")
    if metrics["fell_back_to_probe"]:
        show("The probe did better on validation clips, so it is the model that is served.")
    if alarms := metrics["false_alarms"]:
        show(
            f"Timelines report scores from {alarms['value']:.2f}. The {60 * alarms['hours']:.1f} "
            "minutes of validation clips bound false alarms at "
            f"{alarms['per_hour_high']:.0f} an hour."
        )
