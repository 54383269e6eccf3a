"""Where a recipe with the paper's network is not what the paper did. docs/papers.md has more."""

from kinesight_trainer.recipe import PaperNetwork, Recipe

_BY_TEACHER = {
    "detector": "Objects come from a Hugging Face detector on sampled frames, not from three "
    "Faster R-CNNs on every frame.",
    "person_actions": "People's actions are X-CLIP's guesses, not an AVA detector's.",
    "attention": "Spatial saliency is DINOv2's attention, not MNL.",
    "motion_saliency": "Temporal saliency is the speed of the flow, not ACLNet.",
    "trajectories": "Trajectories are a sample, from flow at 15 frames a second.",
    "off": "OFF is an image network on pictures of flow, not I3D's flow stream.",
}
_ALWAYS = (
    "A motion pathway is trained first and feeds the streams. They share a temporal convolution.",
    "SDF's moments are centred, and exact mode takes IDT and OFF beside ODF and SDF.",
)


def departures(recipe: Recipe) -> list[str]:
    """Lines to print."""
    if not isinstance(recipe.network, PaperNetwork):
        return []
    backbone = f"The backbone is {recipe.preset.backbone.name}, frozen, not I3D or AssembleNet."
    used = {spec.name for spec in recipe.preset.teachers}
    substitutions = [line for name, line in _BY_TEACHER.items() if name in used]
    return [
        "The paper's scores have not been reproduced, and this run departs from it:",
        *(f"  - {line}" for line in (backbone, *substitutions, *_ALWAYS)),
    ]
