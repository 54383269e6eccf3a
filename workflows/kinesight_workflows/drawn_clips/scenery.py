"""Landscapes to stand in."""

import numpy as np

from kinesight_workflows.drawn_clips.paint import colour, oval, polygon, shaded, stroke

# The hues of the sky's top, the sky's foot and the land: noon, sunset, desert, dawn and dusk.
_PALETTES = [
    (0.57, 0.52, 0.30),
    (0.95, 0.09, 0.17),
    (0.53, 0.13, 0.09),
    (0.62, 0.02, 0.42),
    (0.72, 0.90, 0.52),
]


def landscape(size_wh: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    width, height = size_wh
    zenith, haze, land = random.choice(_PALETTES) + random.normal(0, 0.02, 3)
    horizon = height * random.uniform(0.55, 0.72)
    sky = np.linspace(colour(zenith, 0.68, 0.65), colour(haze, 0.9, 0.9), round(horizon))
    picture = np.zeros((height, width, 3), np.uint8)
    picture[: len(sky)] = sky[:, None]

    sun = random.uniform((0, 0.1 * horizon), (width, 0.5 * horizon))
    oval(picture, sun, height * random.uniform(0.05, 0.09), colour(0.13, 0.88, 1))
    for cloud in random.uniform((0, 0.1 * horizon), (width, 0.5 * horizon), (3, 2)):
        for *offset, across, up in ((0, 0, 38, 10), (-10, -8, 16, 12), (10, -6, 14, 10)):
            oval(picture, cloud + offset, (across, up), colour(haze, 0.96, 0.6))

    xs = np.linspace(0, width, 60)
    for rise, lightness in ((0.17, 0.74), (0.08, 0.63), (0.0, 0.56)):
        swell = np.sin(xs / random.uniform(45, 110) + random.uniform(0, 7))
        ridge = horizon - height * (rise + (0.01 + 0.3 * rise) * (swell + 1))
        outline = [*zip(xs, ridge, strict=True), (width, height), (0, height)]
        polygon(picture, outline, colour(land + 0.4 * rise, lightness, 0.35))

    for x, size in random.uniform((0, 14), (width, 28), (random.integers(2, 6), 2)):
        leaves = colour(land + random.normal(0, 0.04), 0.4, 0.35)
        stroke(picture, [(x, horizon), (x, horizon - 1.5 * size)], size / 5, colour(0.07, 0.3, 0.3))
        oval(picture, (x, horizon - 1.9 * size), (0.85 * size, size), leaves)
        oval(picture, (x - 0.2 * size, horizon - 2.1 * size), 0.5 * size, shaded(leaves, 1.15))
    for x, y in random.uniform((0, horizon + 8), (width, height), (45, 2)):
        stroke(picture, [(x - 3, y - 5), (x, y), (x + 2, y - 7)], 1, colour(land, 0.46, 0.35))
    return picture
