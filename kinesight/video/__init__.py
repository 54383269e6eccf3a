"""The one video reader: streaming, sampled by timestamp, upright, and strict about damage."""

from kinesight.video.folders import is_frame_folder
from kinesight.video.frame import Frame
from kinesight.video.reader import AtRate, Source, Video
from kinesight.video.sources import VideoFacts, inspect_video, open_video, video_id

__all__ = [
    "AtRate",
    "Frame",
    "Source",
    "Video",
    "VideoFacts",
    "inspect_video",
    "is_frame_folder",
    "open_video",
    "video_id",
]
