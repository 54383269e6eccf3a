"""Predictions and timelines, for a stored video or for one that is sent along."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from kinesight.errors import LimitError, StoreRefusedError, UnavailableError, UsageError
from kinesight.features import Features
from kinesight.inference.predictor import Predictions, Predictor
from kinesight.jobs.records import Job, job_key
from kinesight.jobs.timelines import as_result, features_by_time, from_result
from kinesight.storage.catalogue import StoredVideo
from kinesight.timeline import Timeline, as_csv, as_summary, as_webvtt, timeline
from kinesight.timeline.decoder import check_threshold, parse_threshold
from kinesight.timeline.recording import decoded, stored_spans
from kinesight.video import Source, open_video
from kinesight_services import schemas
from kinesight_services.failures import documented
from kinesight_services.guard import accept_upload
from kinesight_services.routes.jobs import LATER, later, until_extracted
from kinesight_services.schemas import PredictionQuery
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Predictions"], responses=documented(400, 404))
Options = Annotated[PredictionQuery, Query()]
Answer = schemas.Predictions | schemas.Timeline


@router.post("/predictions", response_model=Answer, responses=documented(413))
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


@router.get("/videos/{id}/predictions", response_model=Answer, responses=LATER)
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
            raise predictor.card.no_exact_mode()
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
            threshold = parse_threshold(query.threshold)
            segments = timeline(
                predictor, source, name=name, threshold=threshold, scope=query.scope
            )
            return _segments(name, predictor, segments, query)
        found = predictor.predict(
            source, start=query.start, end=query.end, name=name, top=query.top
        )
        return _classes(name, predictor, found)


async def _stored_timeline(
    request: Request, service: Service, video: StoredVideo, query: PredictionQuery
) -> Response:
    """However it is computed, it is kept as a job's result, so that it is computed once."""
    predictor = await run_in_threadpool(service.serving.predictor, query.model)
    card, threshold = (
        predictor.card,
        check_threshold(predictor.card, parse_threshold(query.threshold)),
    )
    scope = query.scope
    wanted = Job.timeline(
        video.id, card.version, threshold, subjects=scope.subjects, zones=scope.zones
    )

    def submit() -> Job:
        with service.lock(card.version):
            service.serving.share(predictor)
        return service.submit(wanted)

    def watch(features: Features | None) -> Timeline:
        if features:
            spans = stored_spans(predictor, features, video.id)
            return decoded(spans, card, video.seconds, [threshold])[0]
        with service.catalogue.open(video.id) as source:
            return timeline(predictor, source, name=video.name, threshold=threshold, scope=scope)

    def compute(features: Features | None) -> Job:
        with service.lock(wanted.id):
            if (known := service.jobs.find(wanted.id)) and known.result:
                return known
            with service.metrics.stage_seconds.labels("timeline").time():
                result = as_result(video.name, card.version, watch(features))
            done = wanted.model_copy(update={"status": "done", "progress": 1.0, "result": result})
            # A full or read-only store still answers. A deleted video must leave nothing.
            with service.lock(video.id), suppress(UnavailableError, StoreRefusedError):
                if service.catalogue.find(video.id):
                    service.store.put(job_key(done.id), done.encode())
            return done

    job = await run_in_threadpool(service.jobs.find, wanted.id)
    if not job or not job.result:
        features = (
            None
            if scope
            else await run_in_threadpool(features_by_time, predictor, service.store, video.id)
        )
        is_short = video.seconds <= service.settings.inline_timeline_seconds and not query.as_job
        if features or is_short:
            job = await service.serving.slots.run(request, partial(compute, features))
        else:
            job = await run_in_threadpool(submit)
    if not job.result:
        return later(job)
    return _segments(video.name, predictor, from_result(job.result), query)


def _classes(name: str, predictor: Predictor, found: Predictions) -> Response:
    answer = {"predictions": [asdict(each) for each in found], "unknown": found.unknown}
    body = {"video": name, "model": predictor.card.version, **answer}
    return JSONResponse(body, headers=_version(predictor))


def _segments(name: str, predictor: Predictor, found: Timeline, query: PredictionQuery) -> Response:
    card, headers = predictor.card, _version(predictor)
    if query.format == "json":
        return JSONResponse(as_result(name, card.version, found), headers=headers)
    if query.format == "vtt":
        return Response(as_webvtt(found), headers=headers, media_type="text/vtt")
    is_summary, scope = query.format == "summary", query.scope
    table = (
        as_summary({name: found}, card.actions, scope)
        if is_summary
        else as_csv({name: found}, scope)
    )
    return Response(table, headers=headers, media_type="text/csv")


def _version(predictor: Predictor) -> dict[str, str]:
    return {"Kinesight-Model": predictor.card.version}
