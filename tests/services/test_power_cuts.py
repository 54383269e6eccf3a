"""Every kind of key, empty and cut short: what readers do, and what a repair does."""

import hashlib
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import SecretStr

from kinesight.clips import Clip
from kinesight.errors import FormatError
from kinesight.features import Facts, Features, feature_key
from kinesight.jobs.records import Job, Jobs, job_key, pending_key
from kinesight.presets import PRESETS
from kinesight.storage.catalogue import Catalogue, DatasetConfig, LabelledClip, StoredVideo
from kinesight.storage.maintenance import prune
from kinesight.storage.registry import Registry
from kinesight.storage.sessions import Sessions
from kinesight.storage.verification import verify
from kinesight.store import Store
from kinesight_services.listings import Listings

from .test_store_commands import add_model, make_old

FACTS = Facts(80, 64, 0.999, "clip.mkv")
KINDS = {
    "videos/": "lost",
    "records/": "rebuilt",
    "labels/": "rebuilt",
    "datasets/": "dropped",
    "splits/": "dropped",
    "facts.json": "rebuilt",
    ".safetensors": "dropped",
    "jobs/": "rebuilt",
    "pending/": "rebuilt",
    "claims/": "dropped",
    "reports/": "dropped",
    "sessions/": "dropped",
    "locks/": "dropped",
    "registry/live": "rebuilt",
    "live/backbone.onnx": "rebuilt",
    "live/head.onnx": "withdrawn",
    "live/model.json": "withdrawn",
    "live/report.html": "dropped",
    "live-model.json": "rebuilt",
    "live-model.copy.json": "rebuilt",
    "default-model.json": "rebuilt",
}


@pytest.fixture(params=[0, 0.5], ids=["empty", "cut short"])
def site(request, tmp_path, new_video):
    store, path = Store(tmp_path / "store"), new_video()
    id = hashlib.sha256(path.read_bytes()).hexdigest()
    catalogue, features = Catalogue(store), Features(store, PRESETS["fast"])
    size = path.stat().st_size
    video = StoredVideo(id=id, bytes=size, uploaded=datetime.now(UTC), **vars(FACTS))
    with path.open("rb") as file:
        catalogue.add(video, file)
    for start in (None, 0.5):
        row = LabelledClip(dataset="d", video_id=id, name=video.name, start=start, labels=["a"])
        catalogue.put_labels(row)
    catalogue.change_config("d", DatasetConfig(background="a"))
    catalogue.remember_sides("d", {id: "test"})
    features.put_facts(id, FACTS)
    for piece in features.wanted([Clip(id)], FACTS):
        store.put_arrays(feature_key(id, *piece), {"frames": np.ones(100)})
    job, _ = Jobs(store).submit(Job.extraction(Clip(id), features.preset))
    store.put_json(f"claims/{job.id}.1", {"owner": "a"})
    store.put_json(f"reports/{job.id}.a", {"kind": "extraction"})
    store.put(f"locks/{'0' * 32}", b"0" * 32)
    Sessions(store, SecretStr("key")).open()
    registry = Registry(store)
    registry.offer_default(add_model(store, "kinetics400-1"))
    for version in ("earlier", "live", "newest"):
        add_model(store, version)
    for version in ("earlier", "live"):
        registry.activate(version)
    store.put("notes.json", b"the owner's file, which is not JSON")

    def harm(part):
        key = next(key for key in store.keys("") if part in key)
        content = store.get(key)
        store.put(key, content[: int(len(content) * request.param)])
        return key

    return SimpleNamespace(**locals())


def repair(store):
    return [damage.repair() for damage in verify(store)[1]]


@pytest.mark.parametrize(("part", "outcome"), KINDS.items())
def test_verify_names_the_key_and_repair_touches_no_other(site, part, outcome):
    store = site.store
    assert verify(store)[1] == []
    before, key = set(store.keys("")), site.harm(part)
    assert [damage.key for damage in verify(store)[1]] == [key]
    assert all(repair(store))
    lost = {"rebuilt": set(), "dropped": {key}, "withdrawn": {"registry/live.json"}}
    assert before - set(store.keys("")) == lost.get(outcome, {f"records/{site.id}.json"})
    assert site.registry.live() == ("earlier" if outcome == "withdrawn" else "live")
    assert site.registry.default() == "kinetics400-1"
    assert outcome == "lost" or verify(store)[1] == []
    make_old(store)
    prune(store, keep_models=5, dry_run=False)
    assert store.exists(f"videos/{site.id}")


def test_a_store_with_every_key_damaged_is_repaired(site):
    for key in site.store.keys(""):
        site.harm(key)
    store = Store(site.store.url)
    assert all(repair(store))
    assert verify(store)[1] == []


def test_what_can_be_rebuilt_heals_when_it_is_read(site, tmp_path):
    published = site.registry.get("live")
    for part in ("records/", "facts.json", "registry/live", "live-model.json", "default-model"):
        site.harm(part)
    site.harm("kinesight-store.json")
    store = Store(site.store.url)
    listings = Listings(store, tmp_path)
    listings.resynchronise()
    [listed] = listings.videos(status=None, running=[], cursor=None, limit=9).items
    assert listed.model_dump(exclude={"uploaded", "status"}) == site.video.model_dump(
        exclude={"uploaded"}
    )
    assert site.features.facts(site.id) == FACTS
    assert (site.registry.live(), site.registry.default()) == ("live", "kinetics400-1")
    rebuilt = site.registry.get("live")
    assert (rebuilt.checksums, rebuilt.metrics) == (published.checksums, published.metrics)
    assert store.get_json("kinesight-store.json") == {"format_version": 1}
    assert verify(store)[1] == []


def test_damaged_features_count_as_missing(site):
    key, clip = site.harm(".safetensors"), Clip(site.id)
    assert [feature_key(site.id, *each) for each in site.features.missing([clip], FACTS)] == [key]
    site.features.put_facts("0" * 64, FACTS)
    site.harm(f"{'0' * 64}/facts.json")
    assert not site.features.has(Clip("0" * 64))


def test_what_cannot_be_rebuilt_is_never_passed_over(site, tmp_path):
    catalogue, registry = site.catalogue, site.registry
    site.harm("live-model.copy.json")
    readers = {
        "labels/": lambda: catalogue.rows("d"),
        "datasets/": lambda: catalogue.config("d"),
        "splits/": lambda: catalogue.sides("d"),
        "videos/": lambda: catalogue.open(site.id),
        "live/head.onnx": lambda: registry.folder("live", tmp_path),
        "live-model.json": registry.live,
    }
    for part, read in readers.items():
        key = site.harm(part)
        with pytest.raises(FormatError, match=f"{key} in the store .* is damaged"):
            read()
    registry.activate("earlier")
    assert registry.live() == "earlier"
    catalogue.delete(site.id)
    assert site.store.keys("labels") == []


def test_a_record_that_is_gone_is_rebuilt_for_its_labels(site):
    site.store.delete(f"records/{site.id}.json")
    make_old(site.store)
    prune(site.store, keep_models=5, dry_run=False)
    assert all(repair(site.store))
    assert site.catalogue.video(site.id).name == "clip.mkv"


def test_repairing_a_feature_queues_its_extraction_again(site):
    site.store.put(job_key(site.job.id), site.job.encode(status="done"))
    site.store.delete(pending_key(site.job.id))
    site.harm(".safetensors")
    repair(site.store)
    assert Jobs(site.store).pending(site.job.id).status == "queued"


def test_a_lost_row_keeps_its_range_out_of_the_background(site):
    site.harm("/0.500-end.json")
    repair(site.store)
    assert [(row.start, row.labels) for row in site.catalogue.rows("d")] == [
        (None, ("a",)),
        (0.5, ()),
    ]


@pytest.mark.parametrize(
    ("file", "live"), [("metrics.json", "live"), ("report.html", "live"), ("head.onnx", "earlier")]
)
def test_a_model_with_no_checksums_stays_only_if_it_loads(site, file, live):
    site.harm("registry/live")
    site.harm(f"live/{file}")
    assert all(repair(site.store))
    assert (site.registry.live(), verify(site.store)[1]) == (live, [])
    assert live != "live" or file not in site.registry.get("live").checksums
