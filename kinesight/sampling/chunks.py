"""The pieces of time, and the frame size, in which teachers look at a video."""

from kinesight.clips import TICKS_PER_SECOND, ticks_between

CHUNK_TICKS = 10 * TICKS_PER_SECOND
_SHORT_SIDE, _LONG_SIDE, _SMALLEST_SIDE = 240, 640, 32


def chunks_touching(ticks: range, video_seconds: float) -> list[range]:
    total = ticks_between(None, None, video_seconds).stop
    starts = range(ticks.start // CHUNK_TICKS * CHUNK_TICKS, ticks.stop, CHUNK_TICKS)
    return [range(start, min(start + CHUNK_TICKS, total)) for start in starts]


def sampled_ticks(chunk: range, frames_per_second: float, *, at_least: int = 2) -> list[int]:
    """The middles of equal parts of the chunk."""
    wanted = round(len(chunk) * frames_per_second / TICKS_PER_SECOND)
    count = min(len(chunk), max(at_least, wanted))
    return [chunk[(2 * part + 1) * len(chunk) // (2 * count)] for part in range(count)]


def working_size(width: int, height: int) -> tuple[int, int]:
    """The size at which motion is measured."""
    scale = min(1.0, _SHORT_SIDE / min(width, height), _LONG_SIDE / max(width, height))
    return max(_SMALLEST_SIDE, round(width * scale)), max(_SMALLEST_SIDE, round(height * scale))
