"""ELAN's annotation files, up to version 3.0 of the EAF schema."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from kinesight.datasets.labels.locate import VideoFinder, is_video_name
from kinesight.datasets.labels.rows import Hints, LabelSet, Row
from kinesight.datasets.labels.text import listed, read_xml, tidy
from kinesight.datasets.labels.tiers import choose_tiers
from kinesight.errors import DataError

_MAX_TIER_DEPTH = 50


def tier_names(file: Path) -> list[str]:
    return [tier.get("TIER_ID", "") for tier in _parse(file).iterfind("TIER")]


def read_elan(file: Path, hints: Hints, finder: VideoFinder) -> LabelSet:
    document, found = _parse(file), LabelSet()
    try:
        path, origin_ms = _video(found, file, document, finder)
    except ValueError as error:
        raise DataError(f"{file}: {error}") from None
    tiers = [(tier.get("TIER_ID", ""), tier) for tier in document.iterfind("TIER") if len(tier)]
    independent = {name for name, tier in tiers if not tier.get("PARENT_REF")}
    chosen = choose_tiers(found, file, "tier", [name for name, _ in tiers], independent, hints)
    timeline = _Timeline(document)
    for name, tier in (each for each in tiers if each[0] in chosen):
        whole = Row(path, group=tidy(tier.get("PARTICIPANT", "")) or None)
        annotations = tier.findall("ANNOTATION/*")
        values = [tidy(each.findtext("ANNOTATION_VALUE", "")) for each in annotations]
        # With a tier for each action, people mark ranges and type nothing.
        labels = values if any(values) else [tidy(name)] * len(values)
        for annotation, label in zip(annotations, labels, strict=True):
            origin = f"{file}:{name} {annotation.get('ANNOTATION_ID')}"
            try:
                start, end = ((ms + origin_ms) / 1000 for ms in timeline.span_ms(annotation))
                if start < 0:
                    raise ValueError("The annotation starts before the video does.")
            except ValueError as error:
                found.reject(origin, str(error))
                continue
            if not label:
                message = "Annotations like this one have no text, so they are unlabelled."
                found.warn_once("unread_annotation", origin, message)
            row = replace(whole, start=start, end=end, origin=origin)
            found.rows.append(replace(row, labels=(label,)) if label else row)
    found.rows += [] if chosen else [Row(path, origin=str(file))]
    return found


def _parse(file: Path) -> Element:
    document = read_xml(file)
    header = document.find("HEADER")
    if document.tag != "ANNOTATION_DOCUMENT" or header is None:
        raise DataError(f"{file} is XML, but not an ELAN file.")
    if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise DataError(f"{file} counts {unit}, and only milliseconds are read.")
    return document


def _video(found: LabelSet, file: Path, document: Element, finder: VideoFinder) -> tuple[Path, int]:
    """The first linked video, and the millisecond in it at which ELAN's timeline starts."""
    videos = [
        media
        for media in document.iterfind("HEADER/MEDIA_DESCRIPTOR")
        if media.get("MIME_TYPE", "").startswith("video")
        or is_video_name(media.get("MEDIA_URL", ""))
    ]
    if not videos:
        raise ValueError("No video is linked: add it in ELAN, under Edit > Linked Files.")
    first, *others = videos
    if others:
        urls = listed(media.get("MEDIA_URL", "") for media in others)
        found.warn("unread_video", str(file), f"Only the first linked video is read, not {urls}.")
    relative = first.get("RELATIVE_MEDIA_URL", "")
    links = filter(None, [relative, unquote(relative), first.get("MEDIA_URL")])
    if not (written := list(links)):
        raise ValueError("The linked video has no address.")
    return finder.linked(file, *written), _milliseconds(first.get("TIME_ORIGIN", "0"))


class _Timeline:
    def __init__(self, document: Element) -> None:
        slots = document.iterfind("TIME_ORDER/TIME_SLOT")
        self._slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in slots}
        self._annotations: dict[str | None, Element] = {}
        self._subdivisions: set[Element] = set()
        for tier in document.iterfind("TIER"):
            annotations = tier.findall("ANNOTATION/*")
            self._annotations |= {each.get("ANNOTATION_ID"): each for each in annotations}
            children = Counter(each.get("ANNOTATION_REF") for each in annotations)
            del children[None]
            self._subdivisions |= {a for a in annotations if children[a.get("ANNOTATION_REF")] > 1}

    def span_ms(self, annotation: Element) -> list[int]:
        """A reference annotation has the times of its parent, unless it is one part of that."""
        for _ in range(_MAX_TIER_DEPTH):
            parent = self._annotations.get(annotation.get("ANNOTATION_REF", ""))
            if parent is None or annotation in self._subdivisions:
                break
            annotation = parent
        start, end = (self._slots.get(annotation.get(f"TIME_SLOT_REF{n}", "")) for n in (1, 2))
        if start is None or end is None:
            raise ValueError("The annotation has no times of its own: align it in ELAN.")
        return [_milliseconds(start), _milliseconds(end)]


def _milliseconds(text: str) -> int:
    if not text.strip().removeprefix("-").isdecimal() or len(text) > 20:
        raise ValueError(f'"{text[:40]}" is not a time in milliseconds.')
    return int(text)
