import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import FormatError, NotFoundError, UsageError
from kinesight.storage import remote
from kinesight.storage.s3 import answer_seconds, require_credentials
from kinesight.store import Store


def test_of_many_who_create_a_key_one_wins(tmp_path):
    store = Store(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: store.create("a/b", bytes([n])), range(8)))
    assert sum(won) == 1
    assert store.get("a/b") == bytes([won.index(True)])


@pytest.mark.parametrize(
    "harm",
    [lambda b: b[:-1] + b"\x01", lambda b: b[:-4], lambda b: b""],
    ids=["bit", "cut", "empty"],
)
def test_damaged_arrays_are_never_returned(tmp_path, harm):
    store = Store(tmp_path)
    store.put_arrays("x", {"a": np.zeros((2, 3), np.float16).T, "none": np.zeros((0, 4))})
    assert store.get_arrays("x")["a"].shape == (3, 2)
    store.put("x", harm(store.get("x")))
    with pytest.raises(FormatError, match=r"x in the store .* is damaged"):
        store.get_arrays("x")


def test_listings_skip_hidden_files_and_match_whole_segments(tmp_path):
    store = Store(tmp_path)
    for key in ("a/1", "a/.DS_Store", "a/._1", "ab/2"):
        store.put(key, b"")
    assert store.keys("a") == ["a/1"]
    store.delete("a/absent")
    with pytest.raises(NotFoundError):
        store.get("a/absent")


def test_other_addresses_and_newer_formats_are_refused(tmp_path):
    with pytest.raises(UsageError, match="folder or s3://"):
        Store("ftp://localhost/store")
    Store(tmp_path).put_json("kinesight-store.json", {"format_version": 2})
    with pytest.raises(FormatError, match="has format 2"):
        Store(tmp_path)


@pytest.mark.parametrize(
    "names", [("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), ("AWS_METADATA_ENDPOINT",)]
)
def test_a_bucket_needs_a_whole_set_of_credentials(names):
    variables = dict.fromkeys(names, "given")
    require_credentials("s3://bucket", variables)
    with pytest.raises(UsageError, match="s3://bucket needs credentials"):
        require_credentials("s3://bucket", variables | {names[-1]: ""})


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 60)), max_size=8))
def test_a_remote_file_reads_like_a_local_one(moves):
    content = bytes(range(100))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote, "BLOCK_BYTES", 24)
        file = io.BufferedReader(remote.RemoteFile(100, lambda n: content[24 * n :][:24]), 16)
        assert file.seek(0, io.SEEK_END) == 100
        for position, length in moves:
            file.seek(position)
            assert file.read(length) == content[position : position + length]


def test_the_block_cache_is_shared_bounded_and_heals(tmp_path):
    fetched = []

    def read(number, folder=tmp_path):
        block = bytes([number]) * 96
        cache = remote.BlockCache(folder, limit_bytes=1000)
        assert cache.get(str(number), lambda: fetched.append(number) or block) == block

    for number in (0, 0):
        read(number)
    assert fetched == [0]
    [path] = tmp_path.iterdir()
    for damaged in (b"", path.read_bytes()[:50], bytes(100)):
        path.write_bytes(damaged)
        read(0)
    assert fetched == [0] * 4
    os.utime(path, (0, 0))
    for number in range(1, 30):
        read(number)
    assert not path.exists()
    assert 500 < sum(each.stat().st_size for each in tmp_path.iterdir()) <= 1000
    read(1, folder=next(tmp_path.iterdir()) / "cannot be made")


@pytest.mark.parametrize("size", [4_000_000, 10**10])
def test_a_write_has_time_to_be_sent_at_60_kilobytes_a_second(size):
    assert answer_seconds(size) > min(size, 4 * 5 * 2**20) / 60_000
    assert answer_seconds(1000) == 60
