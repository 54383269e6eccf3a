"""Events in the store: their cap, and the index that lists them."""

import random
import time

import pytest

from kinesight.events.changes import CHANGES_KEY, announce
from kinesight.events.records import CameraEvent, Review, event_key, id_of
from kinesight.events.retention import Retention
from kinesight.storage.verification import verify
from kinesight.store import Store
from kinesight_services.event_index import EventIndex

DAY = 86400


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def add(store, age, *, camera="hall", label="fall", reviewed=False, clip_bytes=0):
    event = CameraEvent.at(time.time() - age, camera=camera, event="start", label=label)
    store.put(event_key(event.id), event.model_dump_json().encode())
    store.put(event_key(event.id, "mp4"), bytes(clip_bytes))
    if reviewed:
        about = {"label": label, "dataset": "d", "video_id": "v", "time": event.time}
        review = Review(verdict="confirmed", **about)
        store.put(event_key(event.id, "review"), review.model_dump_json().encode())
    announce(store, [event.id])
    return event


def listed(index, limit=7, **filters):
    filters, ids, cursor = {"kinds": [], "camera": None, "label": None} | filters, [], None
    index.catch_up()
    while True:
        page = index.page(cursor=cursor, limit=limit, **filters)
        ids += [event.id for event in page.items]
        if not (cursor := page.next):
            return ids


def test_the_oldest_events_go_by_age_and_size_but_no_reviewed_one(store, tmp_path):
    index, retention = EventIndex(store, tmp_path), Retention(store, days=30, size_bytes=35_000)
    kept = add(store, 40 * DAY, reviewed=True, clip_bytes=10**5)
    add(store, 40 * DAY)
    store.put("events/notes.txt", b"the owner's")
    recent = [add(store, age, clip_bytes=10_000) for age in (9 * DAY, 7300, 7299)]
    assert len(listed(index)) == 5
    retention.enforce()
    assert listed(index) == [each.id for each in (*recent[::-1], kept)]
    recent += [add(store, age, clip_bytes=10_000) for age in (60, 1)]
    retention.enforce()
    assert listed(index) == [each.id for each in (*recent[:1:-1], kept)]
    assert {id_of(key) for key in store.keys("events")} == {None, *listed(index)}


def test_every_filter_pages_through_exactly_its_events(store, tmp_path):
    rng = random.Random(0)
    events = [
        add(store, rng.uniform(0, 9000), camera=rng.choice("ab"), label=rng.choice(["Fall", "x"]))
        for _ in range(40)
    ]
    index = EventIndex(store, tmp_path)
    for camera in (None, "a", "c"):
        for label in (None, "fall"):
            found = [
                e for e in events if camera in (None, e.camera) and not (label and e.label == "x")
            ]
            expected = [each.id for each in sorted(found, key=lambda e: (e.time, e.id))]
            assert listed(index, camera=camera, label=label) == expected[::-1]
    assert listed(index, kinds=["reviewed", "health"]) == []


def test_the_index_follows_without_listing_and_mends_itself(store, tmp_path, monkeypatch):
    first, index = add(store, DAY), EventIndex(store, tmp_path)
    assert listed(index) == [first.id]
    second = add(store, 0, reviewed=True)
    with monkeypatch.context() as patch:
        patch.setattr(store, "entries", None)
        patch.setattr(store, "children", None)
        restarted = EventIndex(store, tmp_path)
        assert listed(restarted, kinds=["reviewed"]) == [second.id]

    # It has missed more changes than the store remembers.
    third = add(store, 2 * DAY)
    store.delete(event_key(first.id))
    announce(store, [f"{number:024x}" for number in range(1000)])
    assert listed(index) == [second.id, third.id]

    store.put(event_key(third.id), b'{"id"')
    store.put(CHANGES_KEY, b"[[")
    assert listed(index) == [second.id]
    [damage] = verify(store)[1]
    assert (damage.key, damage.repair()) == (event_key(third.id), "Dropped.")
