"""When each frame of a video is shown, for labels that count frames. Nothing is decoded."""

from contextlib import closing, nullcontext
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from kinesight.clips import VideoPath
from kinesight.errors import VideoError
from kinesight.settings import Settings
from kinesight.video.files import VideoFile
from kinesight.video.packets import Packets
from kinesight.video.sources import open_video


def frame_times(source: VideoPath | BinaryIO, name: str, settings: Settings) -> np.ndarray:
    """(frames + 1,) seconds: the start of each frame, and then the video's end."""
    with open_video(source, name=name, settings=settings) as video:
        seconds, rate = video.seconds, video.assumed_frame_rate
        if rate:
            return np.arange(round(seconds * rate) + 1) / rate
        if not isinstance(video, VideoFile):
            return np.array([*(frame.seconds for frame in video.frames()), seconds])
    try:
        with (
            Path(source).open("rb")
            if isinstance(source, VideoPath)
            else nullcontext(source) as file,
            closing(Packets(file, name, settings)) as packets,
        ):
            stamps = np.sort([packets.stamp(each) for each in packets if not each.is_discard])
            return np.append((stamps - stamps[0]) * packets.time_base, seconds)
    except av.FFmpegError as error:
        raise VideoError(f"{name} is damaged or cut short.") from error
