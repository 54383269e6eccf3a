"""What the page's player needs: a playable copy of any video, and what the teachers saw in it."""

import io
import math
from itertools import islice
from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from kinesight.arrays import Arrays
from kinesight.clips import TICKS_PER_SECOND, Clip, ticks_between
from kinesight.descriptors.boxes import follow, rows_near
from kinesight.errors import NotFoundError
from kinesight.features import titles
from kinesight.overlays import write_mp4
from kinesight.sampling.chunks import CHUNK_TICKS, chunks_touching
from kinesight.specs.box_labels import BOX_LABELS, COCO_NAMES
from kinesight.specs.teachers import THUMBNAILS, TeacherSpec
from kinesight.storage.catalogue import StoredVideo
from kinesight.video import open_video
from kinesight_services.failures import documented
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1/videos/{id}", tags=["Videos"], responses=documented(404))

Piece = Annotated[int, Query(ge=0, description="Which ten seconds of the video, from 0.")]

_PREVIEW_LONG_SIDE = 640
_PATHS_PER_SECOND = 200
_FRAMES_TIMED = 31
# Compression leaves a black bar a little above 0.
_BLACK = 24
_KEEP_AWHILE = {"Cache-Control": "private, max-age=600"}


@router.get("/preview", response_class=Response)
async def get_preview(
    request: Request, id: str, service: CurrentService, piece: Piece = 0
) -> Response:
    """Ten seconds of the video as a small, silent MP4 that any browser plays."""

    def encode() -> Response:
        stored = service.catalogue.video(id)
        ticks = _ticks_of(stored, piece)
        scale = min(1, _PREVIEW_LONG_SIDE / max(stored.width, stored.height))
        width, height = (2 * math.ceil(side * scale / 2) for side in (stored.width, stored.height))
        mp4 = io.BytesIO()
        with (
            service.catalogue.open(id) as source,
            open_video(source, name=stored.name, settings=service.settings) as video,
        ):
            write_mp4(mp4, (frame.rgb((width, height)) for frame in video.at_ticks(ticks)))
        return Response(mp4.getvalue(), headers=_KEEP_AWHILE, media_type="video/mp4")

    return await service.preview_slots.run(request, encode)


@router.get("/frame-rate", include_in_schema=False)
def get_frame_rate(id: str, service: CurrentService) -> Response:
    """That of the first frames, for stepping through them."""
    name = service.catalogue.video(id).name
    with (
        service.catalogue.open(id) as source,
        open_video(source, name=name, settings=service.settings) as video,
    ):
        times = [frame.seconds for frame in islice(video.frames(), _FRAMES_TIMED)]
    rate = (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else TICKS_PER_SECOND
    return JSONResponse({"frame_rate": rate}, headers=_KEEP_AWHILE)


@router.get("/subject-kinds", include_in_schema=False)
def get_subject_kinds() -> Response:
    """The classes that a timeline can follow."""
    return JSONResponse({"kinds": sorted(filter(None, COCO_NAMES))}, headers=_KEEP_AWHILE)


@router.get("/overlays", include_in_schema=False)
def get_overlays(id: str, service: CurrentService, piece: Piece = 0) -> Response:
    """A layer for each teacher, laid out for static/overlays.js. Times are ticks."""
    video = service.catalogue.video(id)
    ticks = _ticks_of(video, piece)
    clip = Clip(id, ticks.start / TICKS_PER_SECOND, ticks.stop / TICKS_PER_SECOND)
    layers = []
    for spec in titles(service.features.preset.teachers).values():
        if lay_out := _LAYOUTS.get(spec.family):
            limit = _PATHS_PER_SECOND * math.ceil(len(ticks) / TICKS_PER_SECOND)
            try:
                seen = service.features.observations(clip, spec, row_limit=limit)
                if "map" in seen and spec.history:
                    stills = service.features.observations(clip, THUMBNAILS)
                    seen["map"] = seen["map"] * _inside_bars(stills, seen["map"].shape[1:])
            except NotFoundError:
                raise NotFoundError(f"This part of {video.name} is not extracted.") from None
            if len(seen["frames"]):
                layers.append(lay_out(spec, seen, ticks))
    return JSONResponse({"layers": layers}, headers=_KEEP_AWHILE)


def _ticks_of(video: StoredVideo, piece: int) -> range:
    first = piece * CHUNK_TICKS
    if first not in ticks_between(None, None, video.seconds):
        raise NotFoundError(f"{video.name} lasts {video.seconds:.2f} s, and has no piece {piece}.")
    return chunks_touching(range(first, first + 1), video.seconds)[0]


def _inside_bars(thumbnails: Arrays, shape_hw: tuple[int, ...]) -> np.ndarray:
    """False for the cells of a map that touch black bars, which seem to move against a pan."""
    jpegs = zip(thumbnails["jpeg"], thumbnails["length"], strict=True)
    greys = np.array([cv2.imdecode(jpeg[:length], cv2.IMREAD_GRAYSCALE) for jpeg, length in jpegs])
    inside = np.zeros(shape_hw, bool)
    cells = []
    for count, other_axis in zip(shape_hw, (2, 1), strict=True):
        # A quantile, so that a subtitle or a clock in a bar does not hide it.
        lines = np.quantile(greys, 0.9, axis=other_axis).max(axis=0)
        lit = np.flatnonzero(lines > _BLACK)
        before, after = (lit[0], len(lines) - 1 - lit[-1]) if len(lit) else (0, 0)
        # Flow is blurred across a bar's edge, so two more cells go with it.
        first, last = (math.ceil(n * count / len(lines)) + 2 if n else 0 for n in (before, after))
        cells.append(slice(first, count - last))
    inside[*cells] = True
    return inside


def _boxes(spec: TeacherSpec, seen: Arrays, ticks: range) -> dict[str, Any]:
    frames = [
        {
            "tick": tick,
            "boxes": [
                {
                    "corners": _rounded(follow(seen, row, [tick])[0]),
                    "label": BOX_LABELS[seen["label"][row]],
                    "confidence": _rounded(seen["confidence"][row]),
                }
                for row in rows_near(seen, tick)
            ],
        }
        for tick in ticks[::2]
    ]
    return {"kind": "boxes", "frames": frames}


def _saliency(spec: TeacherSpec, seen: Arrays, ticks: range) -> dict[str, Any]:
    maps = seen["map"].astype(np.float32)
    peaks = maps.max(axis=(1, 2), keepdims=True).clip(1.0 if spec.history else 1e-6)
    frames = [
        {"tick": int(tick), "heat": heat.tobytes().hex()}
        for tick, heat in zip(seen["tick"], (255 * maps / peaks).astype(np.uint8), strict=True)
    ]
    kind = "motion" if spec.history else "attention"
    return {"kind": kind, "width": seen["map"].shape[2], "frames": frames}


def _trajectories(spec: TeacherSpec, seen: Arrays, ticks: range) -> dict[str, Any]:
    paths = [
        {"end": int(tick), "points": _rounded(path)}
        for tick, path in zip(seen["tick"], seen["path"], strict=True)
    ]
    return {"kind": "trajectories", "ticks": spec.history, "paths": paths}


def _rounded(values: np.ndarray) -> Any:
    return values.astype(float).round(3).tolist()


_LAYOUTS = {"odf": _boxes, "sdf": _saliency, "idt": _trajectories}
