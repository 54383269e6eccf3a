"""Pictures of what the teachers saw, drawn from the store."""

from kinesight.overlays.drawing import draw
from kinesight.overlays.panels import contact_sheet, write_mp4, write_video

__all__ = ["contact_sheet", "draw", "write_mp4", "write_video"]
