"""What the served classifier draws on."""

from dataclasses import dataclass
from typing import Any

from kinesight_trainer.heads.blocks import BLOCKS
from kinesight_trainer.heads.interface import HALLUCINATED

# By whole name, or else by the family that the name starts with.
_DESCRIPTIONS = {
    **{name: block.description for name, block in BLOCKS.items()},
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
    description: str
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
            _DESCRIPTIONS.get(name) or _DESCRIPTIONS.get(name.partition("_")[0], ""),
            weights.get(name),
            similarity.get(name),
            accuracy.get(name),
        )
        for name in weights | similarity | accuracy
    ]
