"""Clips that are alike, clips that fit a phrase, and clips that the model is unsure of."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from kinesight.clips import Clip, ticks_between
from kinesight.errors import UnavailableError, UsageError
from kinesight.features import LONGEST_CLIP_TICKS
from kinesight.inference.predictor import Prediction
from kinesight.search import Aspect, matches, stored_vector
from kinesight.search.uncertainty import Ranking, Uncertainty, apart, least_sure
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
    video, features = service.catalogue.video(id), service.features
    clip, is_long = (
        query.clip_of(video),
        len(ticks_between(0, None, video.seconds)) > LONGEST_CLIP_TICKS,
    )
    # Any range of an extracted recording is made up of moments that are stored already.
    has_moments = is_long and features.preset.snippets and features.holding(Clip(id)).has(Clip(id))
    if not has_moments and (waiting := until_extracted(service, features.holding(clip), clip)):
        return waiting
    vector = stored_vector(features, clip, query.by)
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
    """A data set's unlabelled clips and moments, starting with those its model is least sure of."""
    return await service.serving.slots.run(request, partial(_unsure, service, name, limit))


def _unsure(service: Service, name: str, limit: int) -> Unsure:
    version, classes = service.model_of(name), service.classes_of(name)
    rows_of = partial(service.listings.clips, name, label=None)
    rows = {row.clip: row for row in _all(partial(rows_of, unlabelled=True))}
    wholes, recordings = {}, {}
    for video in _all(partial(service.listings.videos_in, name, unlabelled=True)):
        if video.is_recording and video.whole and rows.pop(video.whole.clip, None):
            wholes[video.video_id], recordings[video.video_id] = video.whole, video.seconds or 0
    ranking = Ranking([Uncertainty(clip, 0, []) for clip in rows], len(rows) + len(wholes), True)
    if version:
        everything = _all(partial(rows_of, unlabelled=False)) if recordings else []
        ranges = (row.clip for row in everything if not row.is_whole_video)
        predictor, store = service.serving.predictor(version), service.store
        ranking = least_sure(predictor, store, rows, recordings, ranges, seconds=_SCORING_SECONDS)

    # The model may know a class that has been renamed since.
    spelt = {label.casefold(): label for label in classes}
    items = []
    for each in islice(apart(ranking.items, recordings), limit):
        row = rows.get(each.clip) or wholes[each.clip.video_id]
        known = (guess for guess in each.guesses if guess.label.casefold() in spelt)
        guesses = [replace(guess, label=spelt[guess.label.casefold()]) for guess in known]
        items.append(UnsureClip(**row.model_dump() | asdict(each.clip), predictions=guesses))
    return Unsure(
        model=version,
        classes=classes,
        items=items,
        unlabelled=ranking.candidates,
        scored=len(ranking.items),
        complete=ranking.is_complete,
    )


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
