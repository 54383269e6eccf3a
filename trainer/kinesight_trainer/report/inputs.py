"""What the served classifier draws on."""

from dataclasses import dataclass
from typing import Any

from kinesight_trainer.heads.ridge_network import HALLUCINATED

# By whole name, or else by the family that the name starts with.
_MEANINGS = {
    "appearance": "the backbone's view of the frames",
    "layers": "the backbone's inner layers",
    "sequence": "the frames in their order",
    "change": "what differs between the frames",
    "gist": "the gist of the scene",
    "texture": "fine detail",
    "motion": "the motion pathway",
    "motion_either_way": "the motion pathway, left and right alike",
    "haf": "the backbone's features, with no teacher",
    "odf_person": "the largest person, close up",
    "sdf_motion": "where things move",
    "fused": "a further backbone",
    "odf": "objects and their places",
    "sdf": "where the eye is drawn",
    "idt": "dense trajectories",
    "off": "optical flow",
    "pose": "body joints",
}


@dataclass(frozen=True)
class Input:
    """`similarity` is the mean cosine of a hallucinated stream with its teacher's descriptor."""

    name: str
    meaning: str
    weight: float | None
    similarity: float | None
    accuracy: float | None


def described_inputs(details: dict[str, Any]) -> list[Input]:
    weights, similarity, accuracy, fused = (
        {name.removeprefix(HALLUCINATED): value for name, value in details.get(key, {}).items()}
        for key in ("weights", "hallucination", "stream_accuracy", "fusion")
    )
    accuracy |= fused
    return [
        Input(
            name,
            _MEANINGS.get(name) or _MEANINGS.get(name.partition("_")[0], ""),
            weights.get(name),
            similarity.get(name),
            accuracy.get(name),
        )
        for name in weights | similarity | accuracy
    ]
