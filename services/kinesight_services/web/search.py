"""Clips that are alike, clips that fit a phrase, and clips that the model is unsure of."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from kinesight.clips import Clip
from kinesight.errors import UnavailableError, UsageError
from kinesight.inference.predictor import Prediction
from kinesight.search import Aspect, matches, stored_vector
from kinesight.search.uncertainty import Uncertainty, least_sure
from kinesight.storage.catalogue import DatasetName, LabelledClip, Text
from kinesight_services.failures import documented
from kinesight_services.routes.jobs import LATER, until_extracted
from kinesight_services.schemas import Item, Limit, Page, TimeRange
from kinesight_services.service import CurrentService, Service

router = APIRouter(prefix="/v1", tags=["Search"], responses=documented(400, 404))

_INDEX_WAIT_SECONDS = 10
_SCORING_SECONDS = 2


class SimilarQuery(TimeRange):
    by: Aspect = Field("look", description="Whether the clips should look or move alike.")
    limit: Limit = 10


class Found(BaseModel):
    id: str
    video: str = Field(description="The name under which it was sent.")
    start: float | None
    end: float | None
    score: float = Field(description="A cosine. Compare scores only within one answer.")


class Similar(BaseModel):
    similar: list[Found]


class UnsureClip(LabelledClip):
    predictions: list[Prediction]


class Unsure(BaseModel):
    model: str | None = Field(description="Null, with no guesses, until the data set has a model.")
    classes: list[str]
    items: list[UnsureClip]
    unlabelled: int
    scored: int = Field(description="How many of them the order is based on.")
    complete: bool = Field(description="If false, ask again to have more clips scored.")


@router.get("/videos/{id}/similar", response_model=Similar, responses=LATER)
def similar_to_video(
    id: str, query: Annotated[SimilarQuery, Query()], service: CurrentService
) -> Response:
    """Stored clips that look or move like a video, or a range of it. Best first."""
    clip = query.clip_of(service.catalogue.video(id))
    if waiting := until_extracted(service, service.features, clip):
        return waiting
    vector = stored_vector(service.features, clip, query.by)
    found = islice(_uploaded_matches(service, vector, query.by, clip), query.limit)
    return JSONResponse(Similar(similar=list(found)).model_dump())


@router.get("/search")
def search_by_text(text: Text, service: CurrentService, limit: Limit = 10) -> Similar:
    """Stored clips that fit an English phrase, such as "a person falling". Best first."""
    if not service.embed_text:
        raise UsageError("This server was started without a text model.")
    found = _uploaded_matches(service, service.embed_text(text), "look")
    return Similar(similar=list(islice(found, limit)))


@router.get("/datasets/{name}/unsure")
async def list_unsure(
    request: Request, name: DatasetName, service: CurrentService, limit: Limit = 24
) -> Unsure:
    """A data set's unlabelled clips, starting with those that its model is least sure of."""

    def compute() -> Unsure:
        version, classes = service.model_of(name), service.classes_of(name)
        videos = _all(partial(service.listings.videos_in, name, unlabelled=True))
        recordings = {video.video_id for video in videos if video.is_recording}
        rows = {
            row.clip: row
            for row in _all(partial(service.listings.clips, name, label=None, unlabelled=True))
            if not (row.is_whole_video and row.video_id in recordings)
        }
        ranked, complete = [Uncertainty(clip, 0, []) for clip in rows], True
        if version:
            predictor = service.serving.predictor(version)
            ranked, complete = least_sure(predictor, service.store, rows, seconds=_SCORING_SECONDS)
        # The model may know a class that has been renamed since.
        spelt = {label.casefold(): label for label in classes}
        items = [
            UnsureClip(
                **rows[each.clip].model_dump(),
                predictions=[
                    replace(guess, label=spelt[guess.label.casefold()])
                    for guess in each.guesses
                    if guess.label.casefold() in spelt
                ],
            )
            for each in ranked[:limit]
        ]
        return Unsure(
            model=version,
            classes=classes,
            items=items,
            unlabelled=len(rows),
            scored=len(ranked),
            complete=complete,
        )

    return await service.serving.slots.run(request, compute)


def _uploaded_matches(
    service: Service, vector: np.ndarray, aspect: Aspect, apart_from: Clip | None = None
) -> Iterator[Found]:
    """Local runs can share the store, and their clips are not this service's to show."""
    if not service.search.complete.wait(_INDEX_WAIT_SECONDS):
        raise UnavailableError("The search index is still being built from the store.")
    service.collect_reports()
    for match in matches(service.search, vector, aspect, apart_from=apart_from):
        if video := service.catalogue.find(match.clip.video_id):
            start, end = match.clip.start, match.clip.end
            yield Found(id=video.id, video=video.name, start=start, end=end, score=match.score)


def _all(page_of: Callable[..., Page[Item]]) -> Iterator[Item]:
    cursor: str | None = ""
    while cursor is not None:
        page = page_of(cursor=cursor, limit=1000)
        yield from page.items
        cursor = page.next
