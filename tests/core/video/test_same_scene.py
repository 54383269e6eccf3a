"""Awkward files and other encodings of one scene, through the real commands and models."""

import av
import cv2
import numpy as np
import pytest


@pytest.fixture(scope="module")
def versions(data, write_video):
    """One second of a jumping jack, filmed 15 times a second and saved in several ways."""
    with av.open(data / "weizmann" / "jack" / "daria_jack.avi") as clip:
        source = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]

    def pictures(size_wh=(300, 240), rate=30):
        return [
            cv2.resize(source[index * 25 // rate], size_wh, interpolation=cv2.INTER_CUBIC)
            for index in range(rate)
        ]

    def write(frames, rate=30, **options):
        return write_video(frames, rate=rate, crf="10", **options)

    turned = [np.rot90(picture, -1) for picture in pictures()]
    return {
        "plain": write(pictures()),
        "rotated": write(turned, prepare=lambda stream: stream.set_display_rotation(90)),
        "15 fps": write(pictures(rate=15), 15),
        "60 fps": write(pictures(rate=60), 60),
        "1080p": write(pictures((1350, 1080)), preset="ultrafast"),
        "another scene": data / "videos" / "derived_mjpeg.avi",
    }


def cosine(one, other):
    one, other = one.ravel().astype(float), other.ravel().astype(float)
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def test_one_scene_gets_one_label(versions, kinesight, weizmann_model):
    same = [path for name, path in versions.items() if name != "another scene"]
    lines = kinesight("predict", *same, "--model", weizmann_model, "--json").lines
    best = [line["predictions"][0] for line in lines]
    assert [each["label"] for each in best] == ["jack"] * len(same)
    assert np.ptp([each["score"] for each in best]) < 0.1


def test_one_scene_gets_near_equal_descriptors(versions, kinesight, tmp_path):
    lines = kinesight("extract", *versions.values(), "--out", tmp_path, "--json").lines
    plain, *same, another = (dict(np.load(line["file"])) for line in lines)
    moments = [key for key in plain if key.startswith(("odf", "sdf")) and plain[key].ndim == 1]
    assert len(moments) == 3
    for version in same:
        for key in moments:
            assert cosine(version[key], plain[key]) > max(0.97, cosine(another[key], plain[key]))
            mean = slice(len(plain[key]) // 7)
            assert cosine(version[key][mean], plain[key][mean]) > 0.99
        assert len(version["idt"]) == pytest.approx(len(plain["idt"]), rel=0.1)
        assert cosine(version["idt"].mean(0, float), plain["idt"].mean(0, float)) > 0.995


@pytest.mark.parametrize("command", ["extract", "predict"])
def test_awkward_files_are_read_or_refused(command, facts, kinesight, weizmann_model):
    options = ["--model", weizmann_model] if command == "predict" else []
    lines = kinesight(command, *facts, *options, "--json", status=1).lines
    outcomes = {line["video"]: line.get("error", {}).get("code", "ok") for line in lines}
    assert outcomes == {
        path: "ok" if row["expected"] == "ok" else "bad_video" for path, row in facts.items()
    }
