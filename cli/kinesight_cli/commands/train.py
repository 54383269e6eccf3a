"""`kinesight train` and `kinesight evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from kinesight.clips import Method
from kinesight_cli import figures, options, timelines
from kinesight_cli.output import finish, print_json, show

app = Typer()


@app.command()
@options.reads_labels
def train(
    data: options.Data,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the model goes.")] = None,
    preset: options.Preset = None,
    recipe: options.Recipe = None,
    method: Annotated[
        Method | None,
        Option(
            help="temporal learns from whole recordings, windows from cut clips.  [default: auto]"
        ),
    ] = None,
    task: options.Task = None,
    alpha: Annotated[
        float | None,
        Option(min=0, help="How much the teachers count; 0 for not at all.  [default: 1]"),
    ] = None,
    seed: options.Seed = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Train K models, testing each group once.")
    ] = None,
    splits: Annotated[
        str | None, Option(metavar="1,2,3", help="Train on each of these official splits.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        Option(min=0, metavar="N", help="The false alarms an hour that timelines may raise."),
    ] = None,
    background: options.Background = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Learn the actions in labelled clips, and test the model on clips that it has not seen."""
    import kinesight

    reading |= {"preset": preset, "recipe": recipe, "task": task, "alpha": alpha, "seed": seed}
    reading |= {"folds": folds, "splits": splits, "false_alarms": false_alarms, "method": method}
    training = kinesight.train(data, out, background=background, **reading)
    if as_json:
        print_json(training.metrics | {"left_out": training.left_out})
    elif folds or splits:
        figures.show_summary(training.metrics)
        show(f"The models are in {out}, with summary.json.")
    else:
        figures.show_training(training.metrics)
        if out:
            show(f"The model is in {out}, and its report is {out / 'report.html'}.")
    finish(training.left_out)


@app.command()
@options.reads_labels
def evaluate(
    data: options.Data,
    model: Annotated[
        list[str], Option(metavar="DIR", help="A folder that `train` wrote. Give two to compare.")
    ],
    exact: Annotated[
        bool, Option("--exact", help="Also run the teachers and score exact mode.")
    ] = False,
    timeline: Annotated[
        bool, Option("--timeline", help="Score whole videos against their labelled ranges.")
    ] = False,
    threshold: timelines.ThresholdOption = None,
    subjects: Annotated[
        bool, Option("--subjects", help="Score people's timelines. Labels with boxes imply it.")
    ] = False,
    subject_kind: timelines.SubjectKindOption = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Score a model, or compare two, on DATA's test clips or on all that were not trained on."""
    import kinesight

    reading["threshold"] = timelines.parsed(threshold)
    reading["subjects"] = subjects if subject_kind is None else subject_kind
    result = kinesight.evaluate(data, model, exact=exact, timeline=timeline, **reading)
    if as_json:
        print_json(result)
    else:
        figures.show_evaluation(result, model)
    finish(result["left_out"])
