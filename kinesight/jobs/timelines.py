"""A stored video's timeline as a job's result, whether a worker or the API has computed it."""

from typing import Any

from kinesight.clips import Clip
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.store import Store
from kinesight.timeline.segments import PlacedSegment, Segment, Subject, Timeline


def features_by_time(predictor: Predictor, store: Store, video_id: str) -> Features | None:
    """Those from which a temporal model can watch a video without decoding it, if it has them."""
    features = Features(store, predictor.card.preset.model_copy(update={"teachers": ()}))
    return features if predictor.temporal and features.has(Clip(video_id)) else None


def as_result(name: str, model_version: str, found: Timeline) -> dict[str, Any]:
    return {"video": name, "model": model_version} | found.as_json()


def from_result(result: dict[str, Any]) -> Timeline:
    """Release 0.1.0 stored no unknown time."""
    segments = [
        PlacedSegment(**s | {"zones": tuple(s["zones"])}) if "zones" in s else Segment(**s)
        for s in result["segments"]
    ]
    subjects = [Subject(**each) for each in result["subjects"]] if "subjects" in result else None
    return Timeline(segments, result.get("unknown_seconds", 0.0), subjects)
