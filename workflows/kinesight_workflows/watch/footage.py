"""A camera's last seconds as it encoded them, and the pictures and clips that events get."""

import io
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2

from kinesight.events.records import CameraEvent, ClipRange
from kinesight.video import Frame
from kinesight.video.frame import Display
from kinesight.video.regions import Box

BEFORE_SECONDS, AFTER_SECONDS = 4, 3
# A clip shows this much of a long action.
LONGEST_SECONDS = 15
_MOST_HELD_BYTES, _MOST_CLIP_BYTES = 12 * 2**20, 32 * 2**20
_CLOCK = Fraction(1, 90_000)
_LARGEST_SIDE = 640
_BOXES_KEPT = 200


@dataclass(frozen=True)
class Encoded:
    seconds: float
    packet: av.Packet


@dataclass
class Take:
    """A clip that is being collected, for an event from `start` to `end`."""

    event: CameraEvent
    start: float
    end: float
    packets: list[Encoded]
    bytes: int = 0


class Footage:
    """Of one connection. `delay_seconds` is how late the start of an action can be told."""

    def __init__(self, template: av.VideoStream, delay_seconds: float) -> None:
        self._template, self.delay_seconds = template, delay_seconds
        # Each run starts with a keyframe.
        self._runs: deque[list[Encoded]] = deque()
        self._takes: dict[str, Take] = {}
        self._stills: deque[Frame] = deque()
        self._boxes: deque[tuple[float, dict[int, Box]]] = deque(maxlen=_BOXES_KEPT)
        self._bytes, self._seconds = 0, 0.0

    def add(self, packet: av.Packet, seconds: float) -> None:
        encoded, self._seconds = Encoded(seconds, packet), seconds
        if packet.is_keyframe:
            self._runs.append([])
            needed = seconds - BEFORE_SECONDS - self.delay_seconds
            while len(self._runs) > 2 and self._runs[1][0].seconds <= needed:
                self._drop_run()
        if self._runs:
            self._runs[-1].append(encoded)
            self._bytes += packet.size
        while self._bytes > _MOST_HELD_BYTES:
            self._drop_run()
        for take in self._takes.values():
            if take.packets or packet.is_keyframe:
                take.packets.append(encoded)
                take.bytes += packet.size

    def add_boxes(self, boxes: Mapping[int, Box], seconds: float) -> None:
        self._boxes.append((seconds, dict(boxes)))

    def add_still(self, frame: Frame) -> None:
        self._stills.append(frame)
        while self._stills[0].seconds < frame.seconds - self.delay_seconds + 1:
            self._stills.popleft()

    def picture(self, latest: Frame, seconds: float, subject: int | None) -> bytes:
        """Of about this time, since an action may be over by the time that it is told."""
        frame = min([latest, *self._stills], key=lambda each: abs(each.seconds - seconds))
        boxes = [
            (abs(at - frame.seconds), found[subject])
            for at, found in self._boxes
            if subject is not None and subject in found
        ]
        return jpeg(frame, min(boxes)[1] if boxes else None)

    def begin(self, event: CameraEvent, start: float, end: float) -> None:
        early = sum(run[0].seconds <= start - BEFORE_SECONDS for run in self._runs)
        packets = [each for run in list(self._runs)[max(0, early - 1) :] for each in run]
        self._takes[event.id] = Take(event, start, end, packets)

    def shorten(self, event: CameraEvent, end: float) -> None:
        if take := self._takes.get(event.id):
            take.end = min(take.end, end)

    def clips(self, *, finish: bool = False) -> Iterator[tuple[CameraEvent, bytes]]:
        """Those that are complete. Each one's event is given its `clip`."""
        for id, take in list(self._takes.items()):
            if finish or self._seconds >= take.end + AFTER_SECONDS or take.bytes > _MOST_CLIP_BYTES:
                del self._takes[id]
                if len(take.packets) > 1 and (clip := self._cut(take)):
                    yield take.event, clip

    def _drop_run(self) -> None:
        self._bytes -= sum(each.packet.size for each in self._runs.popleft())

    def _cut(self, take: Take) -> bytes | None:
        """Nothing is encoded here: H.264 goes into MP4, and any other codec waits in NUT."""
        shown, file = _presentation_stamps(take.packets), io.BytesIO()
        decoded = sorted(shown)
        reordering = max(dts - pts for dts, pts in zip(decoded, shown, strict=True))
        kind = "mp4" if self._template.codec_context.name == "h264" else "nut"
        try:
            with av.open(file, "w", kind) as output:
                # Two events may share their footage, and a store knows a video by its bytes.
                output.metadata["title"] = take.event.id
                stream = output.add_stream_from_template(self._template, opaque=True)
                stream.time_base = _CLOCK
                for each, pts, dts in zip(take.packets, shown, decoded, strict=True):
                    packet = av.Packet(bytes(each.packet))
                    packet.stream, packet.is_keyframe = stream, each.packet.is_keyframe
                    packet.time_base, packet.pts, packet.dts = _CLOCK, pts, dts - reordering
                    packet.duration = decoded[-1] - decoded[-2]
                    output.mux(packet)
        except (av.FFmpegError, ValueError):
            return None  # The camera sent rubbish.
        first, length = take.packets[0].seconds, float(decoded[-1] * _CLOCK)
        start, end = (round(min(max(0, at - first), length), 3) for at in (take.start, take.end))
        boxes = tuple(
            tuple(round(value, 3) for value in (at - first, *box))
            for at, found in self._boxes
            if max(first, take.start - 1) <= at <= take.end + 1
            for subject, box in found.items()
            if subject == take.event.subject
        )
        take.event.clip = ClipRange(start=start, end=end, boxes=boxes)
        return file.getvalue()


def _presentation_stamps(packets: Sequence[Encoded]) -> list[int]:
    """The camera's own, but for those that are missing, repeated or far from the stream's clock."""
    stamps: dict[int, None] = {}
    offset = None
    for each in packets:
        seconds, packet = each.seconds - packets[0].seconds, each.packet
        if packet.pts is not None and packet.time_base:
            own = float(packet.pts * packet.time_base)
            if offset is None or abs(own - offset - seconds) > 1:
                offset = own - seconds
            seconds = own - offset
        stamp = round(seconds / _CLOCK)
        while stamp in stamps:
            stamp += 1
        stamps[stamp] = None
    return list(stamps)


def playable(clip: bytes) -> bytes:
    """A clip as H.264 in MP4, which every browser plays."""
    if clip[4:8] == b"ftyp":
        return clip
    file = io.BytesIO()
    with av.open(io.BytesIO(clip), "r", "nut") as source, av.open(file, "w", "mp4") as output:
        output.metadata["title"] = source.metadata["title"]
        stream = output.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        stream.codec_context.time_base, stream.codec_context.thread_count = _CLOCK, 1
        source.streams.video[0].codec_context.thread_count = 1
        display, previous = None, -1
        for picture in source.decode(video=0):
            if not display:
                display = Display(picture, source.streams.video[0].sample_aspect_ratio)
                stream.width, stream.height = _reduced(display.size_wh)
            pixels = Frame(0, picture, display).rgb((stream.width, stream.height))
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            previous = max(previous + 1, round((picture.time or 0) / _CLOCK))
            frame.pts, frame.time_base = previous, _CLOCK
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def jpeg(frame: Frame, box: Box | None = None) -> bytes:
    """With a subject's box drawn in."""
    width, height = size_wh = _reduced((frame.width, frame.height))
    pixels = cv2.cvtColor(frame.rgb(size_wh), cv2.COLOR_RGB2BGR)
    if box:
        corners = [(round(x * width), round(y * height)) for x, y in (box[:2], box[2:])]
        cv2.rectangle(pixels, corners[0], corners[1], (0, 220, 255), 2)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def _reduced(size_wh: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, _LARGEST_SIDE / max(size_wh))
    width, height = (max(2, 2 * round(scale * side / 2)) for side in size_wh)
    return width, height
