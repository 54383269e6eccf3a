"""Predictions and timelines, for a stored video or for one that is sent along."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from kinesight.errors import LimitError, StoreRefusedError, UnavailableError, UsageError
from kinesight.features import Features
from kinesight.inference.predictor import Prediction, Predictor
from kinesight.jobs.records import Job, job_key
from kinesight.storage.catalogue import StoredVideo
from kinesight.timeline import Segment, as_csv, as_webvtt, timeline
from kinesight.video import Source, open_video
from kinesight_services.failures import documented
from kinesight_services.guard import accept_upload
from kinesight_services.routes.jobs import LATER, later, until_extracted
from kinesight_services.schemas import PredictionQuery, Predictions, Timeline
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Predictions"], responses=documented(400, 404))
Options = Annotated[PredictionQuery, Query()]


@router.post("/predictions", response_model=Predictions | Timeline, responses=documented(413))
async def predict_upload(
    request: Request, file: UploadFile, query: Options, service: CurrentService
) -> Response:
    """Predicts from RGB for a video that is sent along, and stores nothing."""
    name = accept_upload(file, service.settings)
    if query.mode == "exact":
        raise UsageError("Exact mode needs stored descriptors: upload the video to /v1/videos.")

    def compute() -> Response:
        with open_video(file.file, name=name, settings=service.settings) as video:
            video.require_stated_rate()
        if query.timeline and video.seconds > service.settings.inline_timeline_seconds:
            raise LimitError(
                f"{name} lasts over {service.settings.inline_timeline_seconds:g} s, so its "
                "timeline is a job: upload it to /v1/videos and ask there."
            )
        return _from_rgb(service, service.serving.predictor(query.model), file.file, name, query)

    return await service.serving.slots.run(request, compute)


@router.get("/videos/{id}/predictions", response_model=Predictions | Timeline, responses=LATER)
async def predict_stored(
    request: Request, id: str, query: Options, service: CurrentService
) -> Response:
    """Predicts for a stored video. Only exact mode and long timelines wait for a worker."""
    video = await run_in_threadpool(service.catalogue.video, id)
    clip = query.clip_of(video)
    if query.timeline:
        return await _stored_timeline(request, service, video, query)

    def compute() -> Response:
        predictor = service.serving.predictor(query.model)
        if query.mode == "rgb":
            with service.catalogue.open(id) as source:
                return _from_rgb(service, predictor, source, video.name, query)
        if not predictor.card.has_exact:
            raise UsageError(f"The model {predictor.card.version} has no exact mode.")
        features = Features(service.store, predictor.card.preset)
        return until_extracted(service, features, clip) or _classes(
            video.name, predictor, predictor.predict_exact(features, clip, top=query.top)
        )

    return await service.serving.slots.run(request, compute)


def _from_rgb(
    service: Service, predictor: Predictor, source: Source, name: str, query: PredictionQuery
) -> Response:
    stage = "timeline" if query.timeline else "prediction"
    with service.metrics.stage_seconds.labels(stage).time():
        if query.timeline:
            return _segments(name, predictor, timeline(predictor, source, name=name), query)
        found = predictor.predict(
            source, start=query.start, end=query.end, name=name, top=query.top
        )
        return _classes(name, predictor, found)


async def _stored_timeline(
    request: Request, service: Service, video: StoredVideo, query: PredictionQuery
) -> Response:
    """However it is computed, it is kept as a job's result, so that it is computed once."""
    predictor = await run_in_threadpool(service.serving.predictor, query.model)
    wanted = Job.timeline(video.id, predictor.card.version)

    def submit() -> Job:
        with service.lock(predictor.card.version):
            service.serving.share(predictor)
        return service.submit(wanted)

    def compute() -> Job:
        with service.lock(wanted.id):
            if (known := service.jobs.find(wanted.id)) and known.result:
                return known
            timer = service.metrics.stage_seconds.labels("timeline").time()
            with timer, service.catalogue.open(video.id) as source:
                found = [asdict(each) for each in timeline(predictor, source, name=video.name)]
            result = {"video": video.name, "model": predictor.card.version, "segments": found}
            done = wanted.model_copy(update={"status": "done", "progress": 1.0, "result": result})
            # A full or read-only store still answers. A deleted video must leave nothing.
            with service.lock(video.id), suppress(UnavailableError, StoreRefusedError):
                if service.catalogue.find(video.id):
                    service.store.create(job_key(done.id), done.encode())
            return done

    job = await run_in_threadpool(service.jobs.find, wanted.id)
    if not job or not job.result:
        is_job = query.as_job or video.seconds > service.settings.inline_timeline_seconds
        job = await (
            run_in_threadpool(submit) if is_job else service.serving.slots.run(request, compute)
        )
    if not job.result:
        return later(job)
    return _segments(video.name, predictor, [Segment(**s) for s in job.result["segments"]], query)


def _classes(name: str, predictor: Predictor, found: list[Prediction]) -> Response:
    return _json(name, predictor, predictions=[asdict(each) for each in found])


def _segments(
    name: str, predictor: Predictor, found: list[Segment], query: PredictionQuery
) -> Response:
    if query.format == "csv":
        return Response(as_csv({name: found}), headers=_version(predictor), media_type="text/csv")
    if query.format == "vtt":
        return Response(as_webvtt(found), headers=_version(predictor), media_type="text/vtt")
    return _json(name, predictor, segments=[asdict(each) for each in found])


def _json(name: str, predictor: Predictor, **answer: Any) -> Response:
    body = {"video": name, "model": predictor.card.version, **answer}
    return JSONResponse(body, headers=_version(predictor))


def _version(predictor: Predictor) -> dict[str, str]:
    return {"Kinesight-Model": predictor.card.version}
