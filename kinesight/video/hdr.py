"""Maps high dynamic range pictures, which phones record by default, to ordinary range."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc

TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

_WHITE_NITS = 203  # ITU-R BT.2408: how bright a white sheet is in an HDR picture
_HLG_PEAK_NITS = 1000
_KNEE = 0.6  # light below this share of white is left as it is
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(signal: np.ndarray, transfer: int, *, wide_gamut: bool) -> np.ndarray:
    """(height, width, 3) uint16 PQ or HLG signal -> uint8 RGB for an ordinary screen."""
    light = _light_table(transfer)[signal >> 4]
    if transfer == ColorTrc.ARIB_STD_B67:
        light *= ((light @ _LUMINANCE) ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS))[..., None]
    if wide_gamut:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    excess = np.maximum(light - _KNEE, 0)
    light += excess / (1 + excess / (1 - _KNEE)) - excess
    return (255 * light ** (1 / 2.4) + 0.5).astype(np.uint8)


@cache
def _light_table(transfer: int) -> np.ndarray:
    """For each 12-bit code, by ITU-R BT.2100: PQ's share of white, or HLG's scene light."""
    code = np.linspace(0, 1, 4096)
    if transfer == ColorTrc.SMPTE2084:
        power = code ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = 10_000 / _WHITE_NITS * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(code <= 0.5, code**2 / 3, bright)
    return light.astype(np.float32)
