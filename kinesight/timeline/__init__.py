"""Actions with their times, from long recordings and live streams."""

from kinesight.timeline.formats import as_csv, as_webvtt
from kinesight.timeline.recording import timeline
from kinesight.timeline.segments import Segment

__all__ = ["Segment", "as_csv", "as_webvtt", "timeline"]
