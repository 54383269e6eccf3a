"""Changes to the rows of a data set, in the store and in the index."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import BaseModel

from kinesight.clips import Clip
from kinesight.errors import ConflictError, DataError, FormatError
from kinesight.storage.catalogue import DatasetConfig, LabelledClip, StoredVideo
from kinesight_services.service import Service

DEFAULT_BACKGROUND = "background"


@dataclass(frozen=True)
class Edit:
    """Sets some `fields` of a row, which starts from `blank` if it is new. None removes it."""

    blank: LabelledClip
    fields: Mapping[str, Any] | None = field(default_factory=dict)
    expected_labels: Sequence[str] | None = None
    replace: bool = True

    def applied_to(self, known: LabelledClip | None) -> LabelledClip | None:
        row = known or self.blank
        placed = {"boxes": self.blank.boxes or row.boxes}
        new = None if self.fields is None else row.model_copy(update={**self.fields, **placed})
        # Finding the new labels in place is no conflict, so that a request can be repeated.
        expected = self.expected_labels or ()
        wanted = () if self.fields is None else self.fields.get("labels", expected)
        accepted = set(expected), set(wanted)
        if self.expected_labels is not None and set(row.labels) not in accepted:
            now = ", ".join(f"“{label}”" for label in row.labels) or "no label"
            raise ConflictError(f"Someone else has changed {row.name}, which now has {now}.")
        if new and new.subject and not new.boxes:
            raise DataError(f"A new range of the subject “{new.subject}” needs its boxes.")
        return new if self.replace or not known else known


def blank_row(dataset: str, clip: Clip, name: str) -> LabelledClip:
    return LabelledClip(dataset=dataset, name=name, **asdict(clip))


def given_fields(request: BaseModel) -> dict[str, Any]:
    fields = request.model_dump(include={"labels", "split", "group"}, exclude_unset=True)
    if "labels" in fields:
        fields["labels"] = tuple(dict.fromkeys(fields["labels"]))
    return fields


def save(service: Service, edits: Sequence[Edit]) -> list[LabelledClip | None]:
    """Makes each edit on the row as it is at that moment. Returns the rows as they then are."""

    def save_one(edit: Edit) -> LabelledClip | None:
        # Only an edit that settles the labels can stand in for a row that is damaged.
        settles = edit.fields is None or "labels" in edit.fields
        return service.catalogue.change_row(
            edit.blank.dataset, edit.blank.clip, edit.applied_to, replace_damaged=settles
        )

    try:
        return service.catalogue.each(save_one, edits)
    finally:
        # After a conflict too, as the other edit may have come through another API.
        service.listings.refresh(edit.blank.key for edit in edits)


def save_together(service: Service, edits: Sequence[Edit]) -> None:
    """Changes nothing after a conflict. Removals come last, so an interruption loses no range."""

    def stored(edit: Edit) -> LabelledClip | None:
        try:
            return service.store.read(edit.blank.key, LabelledClip)
        except FormatError:
            return None

    pairs = list(zip(edits, service.catalogue.each(stored, edits), strict=True))
    writes = [edit.applied_to(known) not in (None, known) for edit, known in pairs]
    for edit, known in pairs:
        # Otherwise a range that two people have moved would end up in both places.
        if edit.fields is None and edit.expected_labels and not known and any(writes):
            raise ConflictError(f"Someone else has moved or deleted a range of {edit.blank.name}.")
    save(service, [edit for edit in edits if edit.fields is not None])
    save(service, [edit for edit in edits if edit.fields is None])


def add_video(service: Service, dataset: str, video: StoredVideo, name: str) -> None:
    """A recording that is there already gets no row, which would make it partly labelled."""
    whole = blank_row(dataset, Clip(video.id), name)
    keys = service.catalogue.label_keys(video.id, dataset)
    if not keys or whole.key in keys:
        save(service, [Edit(whole)])


def mark_fully_labelled(service: Service, dataset: str, video: StoredVideo, fully: bool) -> None:
    """A recording is partly labelled for as long as it has an unlabelled row for all its length."""
    background = service.catalogue.config(dataset).background
    if fully and not background:
        background = _start_background(service, dataset)
    rows = service.catalogue.clips(video.id, dataset)
    whole = next((row for row in rows if row.is_whole_video), None)
    if whole and whole.labels not in ((), (background,)):
        return
    marker = _whole_row(rows[0]) if rows else blank_row(dataset, Clip(video.id), video.name)
    ranges = [row for row in rows if row is not whole]
    if not fully:
        save(service, [Edit(marker, {"labels": ()})])
    elif not any(row.labels for row in ranges):
        save(service, [Edit(marker, {"labels": (background,)})])
    elif whole and not whole.labels:
        # The ranges take over what the row said about the whole recording.
        handed = [
            Edit(row, {"split": row.split or whole.split, "group": row.group or whole.group})
            for row in ranges
            if (whole.split and not row.split) or (whole.group and not row.group)
        ]
        save_together(service, [*handed, Edit(marker, None)])


def rename_class(service: Service, dataset: str, old: str, new: str) -> None:
    """Merges the two if the data set has both."""

    def renamed(row: LabelledClip | None) -> LabelledClip | None:
        if not row:
            return None
        labels = dict.fromkeys(new if label == old else label for label in row.labels)
        return row.model_copy(update={"labels": tuple(labels)})

    rows = [row for row in service.catalogue.rows(dataset) if old in row.labels]
    try:
        service.catalogue.each(
            lambda row: service.catalogue.change_row(dataset, row.clip, renamed), rows
        )
    finally:
        service.listings.refresh(row.key for row in rows)
    if service.catalogue.config(dataset).background == old:
        service.catalogue.change_config(dataset, DatasetConfig(background=new))


def _start_background(service: Service, dataset: str) -> str:
    """No gap has counted as background so far, so every recording stays partly labelled."""
    rows = service.catalogue.rows(dataset)
    markers = {row.video_id: _whole_row(row) for row in rows if not row.is_whole_video}
    save(service, [Edit(marker, replace=False) for marker in markers.values()])
    service.catalogue.change_config(dataset, DatasetConfig(background=DEFAULT_BACKGROUND))
    return DEFAULT_BACKGROUND


def _whole_row(row: LabelledClip) -> LabelledClip:
    return row.model_copy(update=asdict(Clip(row.video_id)) | {"labels": ()})
