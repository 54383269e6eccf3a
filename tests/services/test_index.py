import io
from collections import Counter
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from kinesight.storage.catalogue import Catalogue, LabelledClip, StoredVideo
from kinesight.store import Store
from kinesight_services.listings import Listings

CHANGE = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from(["one", "One", "é %"]),
    st.none() | st.lists(st.sampled_from(["all", "unlabelled", "x"]), unique=True),
)


@given(st.lists(st.lists(CHANGE, max_size=5), min_size=1, max_size=3))
def test_the_index_follows_whatever_others_do_to_the_store(tmp_path_factory, rounds):
    folder = tmp_path_factory.mktemp("index")
    catalogue = Catalogue(Store(folder / "store"))
    index, videos, rows = Listings(catalogue.store, folder), set(), {}
    for changes in rounds:
        for letter, dataset, labels in changes:
            id = letter * 64
            if labels is None:
                catalogue.delete(id)
                videos.discard(id)
                rows = {key: value for key, value in rows.items() if key[1] != id}
                continue
            size = {"bytes": 1, "width": 1, "height": 1, "seconds": 1}
            video = StoredVideo(id=id, name=letter, uploaded=datetime.now(UTC), **size)
            catalogue.add(video, io.BytesIO(b"x"))
            catalogue.put_labels(
                LabelledClip(dataset=dataset, video_id=id, name=letter, labels=labels)
            )
            videos.add(id)
            rows[dataset, id] = labels
        index.resynchronise()

        listed = index.videos(status=None, running=[], cursor=None, limit=9).items
        assert {video.id for video in listed} == videos
        datasets = index.datasets(cursor=None, limit=9).items
        assert [each.name for each in datasets] == sorted({name for name, _ in rows})
        for each in datasets:
            own = [labels for (name, _), labels in sorted(rows.items()) if name == each.name]
            assert (each.clips, each.unlabelled) == (len(own), own.count([]))
            assert each.labels == Counter(label for labels in own for label in labels)
            assert [list(e.labels) for e in catalogue.rows(each.name)] == own
            seen, cursor = [], ""
            while cursor is not None:
                page = index.clips(each.name, label=None, unlabelled=False, cursor=cursor, limit=2)
                seen, cursor = seen + [list(row.labels) for row in page.items], page.next
            assert seen == own
