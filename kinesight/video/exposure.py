"""Brightens dark pictures, in which neither flow nor a pretrained network sees much."""

from functools import lru_cache

import numpy as np

# Pictures with a lower mean grey level are brightened: 45 becomes about 60, and 10 about 90.
_DARK_LEVEL = 60
# A lit subject on a black ground is not dark, so the brighter pixels count too.
_BRIGHT_QUANTILE, _LIT_SHARE = 0.98, 0.35
_STEEPNESS, _MOST_GAIN = 1.5, 16
_STEPS_PER_DOUBLING = 8
# A picture of this size is enough to measure the light.
METERED_WH = (21, 15)


def gain_for(grey: np.ndarray) -> float:
    """The factor for the shadows of these grey pictures. It is 1 if they are lit."""
    some = np.sort(grey.ravel()[:: 1 + grey.size // 1000])
    level = max(some.mean(), _LIT_SHARE * some[int(_BRIGHT_QUANTILE * len(some))], 1)
    gain = np.clip((_DARK_LEVEL / level) ** _STEEPNESS, 1, _MOST_GAIN)
    return 2 ** (round(np.log2(gain) * _STEPS_PER_DOUBLING) / _STEPS_PER_DOUBLING)


def brightened(pixels: np.ndarray, gain: float) -> np.ndarray:
    """uint8 or uint16 to uint8. The gain falls off towards white, so lamps keep their shape."""
    return _curve(gain, np.iinfo(pixels.dtype).max)[pixels]


@lru_cache(maxsize=64)
def _curve(gain: float, white: int) -> np.ndarray:
    levels = np.arange(white + 1) / white
    return np.rint(255 * gain * levels / (1 + (gain - 1) * levels)).astype(np.uint8)
