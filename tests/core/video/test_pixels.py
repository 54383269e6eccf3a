import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.video import open_video

QUARTERS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 220]]], np.uint8)
SCENE = QUARTERS.repeat(24, 0).repeat(32, 1)


def first_frame(source):
    with open_video(source) as video:
        return next(video.frames())


def difference(one, other):
    return np.abs(one.astype(float) - other).mean()


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring_are_undone(turns, mirrored, write_video):
    stored = np.rot90(SCENE[:, ::-1] if mirrored else SCENE, -turns)
    path = write_video(
        [stored] * 2, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    frame = first_frame(path)
    assert (frame.width, frame.height) == (64, 48)
    assert difference(frame.rgb(), SCENE) < 6
    assert difference(frame.rgb((32, 12)), SCENE[::4, ::2]) < 12


def test_wide_pixels_are_made_square_before_turning(write_video):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    frame = first_frame(write_video([np.rot90(SCENE, -1)[:, ::2]] * 2, prepare=prepare))
    assert difference(frame.rgb(), SCENE) < 8


@given(st.tuples(st.integers(1, 130), st.integers(1, 130)), st.integers(0, 255))
def test_any_size_is_a_private_contiguous_array(write_video, size_wh, level):
    frame = first_frame(write_video([np.full((21, 33, 3), level, np.uint8)] * 2, "lossless"))
    for convert, shape in ((frame.grey, size_wh[::-1]), (frame.rgb, (*size_wh[::-1], 3))):
        pixels = convert(size_wh)
        assert (pixels.shape, pixels.dtype, pixels.flags.c_contiguous) == (shape, np.uint8, True)
        pixels[:] = 255 - level
        assert difference(convert(size_wh), level) <= 2


@pytest.mark.parametrize("pixels", ["gray", "yuv420p10le", "yuv422p", "gbrp12le", "bgra"])
def test_black_and_white_survive_any_pixel_format(pixels, write_video):
    levels = np.array([0, 128, 255], np.uint8)
    picture = np.broadcast_to(levels.repeat(16)[None, :, None], (16, 48, 3))
    frame = first_frame(write_video([picture] * 2, "lossless", pixels=pixels))
    assert frame.grey()[8, 8::16] == pytest.approx(levels, abs=1)
    assert difference(frame.rgb()[8, 8::16], levels[:, None]) <= 2


def test_fine_detail_does_not_alias(write_video):
    stripes = np.zeros((1080, 1920, 3), np.uint8)
    stripes[:, ::2] = 255
    frame = first_frame(write_video([stripes] * 2, preset="ultrafast"))
    assert np.ptp(frame.grey((128, 96))[:, 2:-2]) < 8
    assert np.ptp(frame.rgb((224, 224))[:, 2:-2]) < 12


def test_untagged_high_definition_is_bt709(write_video):
    red = av.VideoFrame(1280, 720, "yuv420p")
    for plane, code in zip(red.planes, (63, 102, 240), strict=True):  # BT.709's 100% red
        plane.update(bytes([code]) * plane.buffer_size)
    assert difference(first_frame(write_video([red] * 2)).rgb((8, 8)), [255, 0, 0]) < 1.5


# ITU-R BT.2408, table 1: the signal levels of black, an 18% grey card and a white sheet.
@pytest.mark.parametrize(
    ("transfer", "levels"), [(16, (0, 0.38, 0.58, 1)), (18, (0, 0.38, 0.75, 1))]
)
def test_hdr_is_mapped_to_ordinary_range(transfer, levels, write_video):
    luma = np.broadcast_to((64 + 876 * np.array(levels)).round().repeat(16), (16, 64))
    picture = av.VideoFrame(64, 16, "yuv444p10le")
    for plane, codes in zip(picture.planes, (luma, luma * 0 + 512, luma * 0 + 512), strict=True):
        plane.update(codes.astype("<u2").tobytes())

    def prepare(stream):
        encoder = stream.codec_context
        encoder.color_trc, encoder.color_primaries, encoder.colorspace = transfer, 9, 9

    frame = first_frame(write_video([picture] * 2, pixels="yuv444p10le", prepare=prepare, qp="0"))
    black, card, white, peak = frame.grey()[8, 8::16]
    assert (black, card) == (0, pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=4))
    assert 225 < white < peak
    assert difference(frame.rgb()[8, 8::16], frame.grey()[8, 8::16, None]) <= 1


def test_interlaced_fields_are_not_mixed(write_video):
    woven = np.zeros((64, 64, 3), np.uint8)
    woven[0::2, :16] = woven[1::2, 48:] = 255  # a bar that has moved by the second field
    pixels = first_frame(write_video([woven] * 3, "ts", flags="+ildct+ilme", qp="8")).grey()
    assert pixels.shape == (64, 64)
    assert pixels[:, :12].min() > 240
    assert pixels[:, 52:].max() < 15


def test_a_change_of_size_keeps_the_first_size(write_video):
    parts = [write_video([s] * 5, "ts").read_bytes() for s in (SCENE, cv2.resize(SCENE, (128, 96)))]
    with open_video(io.BytesIO(b"".join(parts))) as video:
        assert [difference(frame.rgb(), SCENE) < 8 for frame in video.frames()] == [True] * 10
