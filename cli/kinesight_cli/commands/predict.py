"""`kinesight predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight.errors import DataError, UsageError, VideoError
from kinesight_cli import options, timelines
from kinesight_cli.output import print_error, print_json, show
from kinesight_workflows.extras import require_extras

if TYPE_CHECKING:
    from kinesight.inference.predictor import Prediction
    from kinesight.settings import Settings

app = typer.Typer()


@app.command()
def predict(
    videos: Annotated[
        list[str],
        typer.Argument(metavar="VIDEO...", help="Video files, or one stream URL or camera:0."),
    ],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder that `train` wrote.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="A,B", help="Choose among these phrases, untrained.")
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="PHRASE", help="A phrase that timelines do not report.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to list.")] = 5,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Say what happens when, in seconds.")
    ] = False,
    table_format: timelines.FormatOption = None,
    threshold: timelines.ThresholdOption = None,
    subjects: timelines.SubjectsOption = False,
    subject_kind: timelines.SubjectKindOption = None,
    zone: timelines.ZoneOption = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Name the action in each video. With no model or labels: the Kinetics-400 classes."""
    from kinesight.inference.predictor import Predictor
    from kinesight.settings import Settings
    from kinesight.video import streams

    is_live = any(map(streams.is_live, videos))
    if is_live and len(videos) > 1:
        raise UsageError("A camera or stream is followed alone: name no other video with it.")
    if is_live and table_format:
        raise UsageError("A camera or stream gives lines of JSON, so leave out --format.")
    scope = timelines.scope_of(subjects, subject_kind, zone)
    timeline |= bool(scope)
    if subjects:
        timelines.refuse_kind_as_video(videos)
    if threshold and not (timeline or table_format or is_live):
        raise UsageError("--threshold is for timelines: add --timeline.")
    settings = Settings().with_frame_rate(frame_rate)
    folder = _model_folder(model, labels, background, settings)
    if is_live:
        timelines.follow(
            Predictor.load(folder, settings), videos[0], timelines.parsed(threshold), scope
        )
        return
    if timeline or table_format:
        predictor = Predictor.load(folder, settings)
        whole = timelines.print_timelines(
            predictor,
            videos,
            timelines.parsed(threshold),
            scope,
            as_json=as_json,
            table_format=table_format,
        )
    else:
        whole = _print_predictions(folder, videos, top, settings, as_json)
    if not whole:
        raise typer.Exit(1)


def _model_folder(
    model: Path | None, labels: str | None, background: str | None, settings: "Settings"
) -> Path:
    if model and labels is not None:
        raise UsageError("Choose either --model or --labels.")
    if model and background:
        raise UsageError("A trained model has the background that it was trained with.")
    if model:
        return model
    require_extras("worker")
    from kinesight_worker.zero_shot import zero_shot_model

    return zero_shot_model(None if labels is None else labels.split(","), settings, background)


def _print_predictions(
    folder: Path, videos: list[str], top: int, settings: "Settings", as_json: bool
) -> bool:
    """Returns whether every video could be read."""
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import asdict

    from kinesight.inference.predictor import Predictor

    # One video to each thread keeps all cores busy through decoding too.
    at_once = min(len(videos), settings.threads)
    each = settings.with_threads(settings.threads // at_once)
    predictor = Predictor.load(folder, each)
    whole = True
    pool = ThreadPoolExecutor(at_once)
    try:
        answers = [pool.submit(predictor.predict, video, top=top) for video in videos]
        for video, answer in zip(videos, answers, strict=True):
            try:
                predictions = answer.result()
            except (VideoError, DataError) as error:
                print_error(error, as_json=as_json, video=video)
                whole = False
                continue
            if as_json:
                listed = [asdict(prediction) for prediction in predictions]
                about = {"unknown": predictions.unknown, "model": predictor.card.version}
                print_json({"video": video, "predictions": listed} | about)
            else:
                unknown = f"{video}: unknown, as it shows none of the model's actions. Nearest:"
                show(unknown if predictions.unknown else video, *map(_line, predictions))
    finally:
        pool.shutdown(cancel_futures=True)
    return whole


def _line(prediction: "Prediction") -> str:
    from kinesight.inference.predictor import ActionPrediction, LabelPrediction

    line = f"  {prediction.score:6.1%}  {prediction.label}"
    if isinstance(prediction, ActionPrediction):
        return f"{line}  (verb {prediction.verb_score:.0%}, noun {prediction.noun_score:.0%})"
    is_present = isinstance(prediction, LabelPrediction) and prediction.present
    return f"{line}  (present)" if is_present else line
