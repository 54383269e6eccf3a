"""A video of one labelled subject, which teachers and models read as they do any other."""

from collections.abc import Iterable, Iterator

from kinesight.clips import Boxes, ticks_between
from kinesight.subjects.views import LabelledSubject
from kinesight.video import Frame, Video


def as_labelled(video: Video, boxes: Boxes) -> Video:
    """The surroundings of these boxes or, with none, the video itself."""
    return _SubjectVideo(video, boxes) if boxes else video


class _SubjectVideo(Video):
    def __init__(self, video: Video, boxes: Boxes) -> None:
        self._video, self._view = video, LabelledSubject(boxes, (video.width, video.height))
        self.name, self.seconds = video.name, video.seconds
        # All its frames have one size.
        [first] = self.at_ticks(ticks_between(boxes[0][0], None, video.seconds)[:1])
        self.width, self.height = first.width, first.height

    def frames(self) -> Iterator[Frame]:
        return map(self._view, self._video.frames())

    def at_ticks(self, ticks: Iterable[int], *, verify: bool = False) -> Iterator[Frame]:
        return map(self._view, self._video.at_ticks(ticks, verify=verify))

    def close(self) -> None:
        """The video is closed by whoever opened it."""
