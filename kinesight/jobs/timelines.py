"""A stored video's timeline as a job's result, whether a worker or the API has computed it."""

from dataclasses import asdict
from typing import Any

from kinesight.clips import Clip
from kinesight.features import Features
from kinesight.inference.predictor import Predictor
from kinesight.store import Store
from kinesight.timeline import Segment, Timeline


def features_by_time(predictor: Predictor, store: Store, video_id: str) -> Features | None:
    """Those from which a temporal model can watch a video without decoding it, if it has them."""
    features = Features(store, predictor.card.preset.model_copy(update={"teachers": ()}))
    return features if predictor.temporal and features.has(Clip(video_id)) else None


def as_result(name: str, model_version: str, found: Timeline) -> dict[str, Any]:
    return {
        "video": name,
        "model": model_version,
        "segments": list(map(asdict, found)),
        "unknown_seconds": found.unknown_seconds,
    }


def from_result(result: dict[str, Any]) -> Timeline:
    """Release 0.1.0 stored no unknown time."""
    return Timeline((Segment(**s) for s in result["segments"]), result.get("unknown_seconds", 0.0))
