"""Actions with their times, from long recordings and live streams."""

from kinesight.timeline.formats import as_csv, as_summary, as_webvtt
from kinesight.timeline.recording import timeline
from kinesight.timeline.segments import Segment, Timeline

__all__ = ["Segment", "Timeline", "as_csv", "as_summary", "as_webvtt", "timeline"]
