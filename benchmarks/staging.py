"""Weizmann's people, set at random places and sizes in real scenes, as noisy H.264 videos."""

import av
import cv2
import numpy as np
from scenes import frames_of, person_shares

PERSON_PIXELS = 60, 400
_WEIZMANN_PERSON_PIXELS = 70
_NOISE_LEVELS, _NOISE_PICTURES = 3, 7


def backgrounds(data):
    """Empty scenes: a campus, a room from above, a workbench, and two from telephones."""
    campus = np.median(frames_of(data / "crowd/campus.avi")[::40], axis=0).astype(np.uint8)
    others = [min((data / name).glob("*_*.*")) for name in ("room", "suturing")]
    others += [data / "videos" / name for name in ("rot270_nasa.mp4", "rot90_phone.mov")]
    pictures = [campus]
    for path in others:
        with av.open(str(path)) as container:
            pictures.append(next(container.decode(video=0)).to_ndarray(format="rgb24"))
    return pictures


def stage(path, clips, background, size_wh, random, *, cut_out):
    """Writes a video as long as the shortest clip. Returns each person's box in each frame.

    With `cut_out` only the person is set in the scene, and otherwise the clip's whole picture.
    Boxes are rows of seconds, x0, y0, x1 and y1, in fractions, for the frames that show the person.
    """
    clips = [frames_of(clip) for clip in clips]
    length, places = min(map(len, clips)), _places(len(clips), size_wh, random)
    shares = [person_shares(frames)[:length] for frames in clips]
    scene = cv2.resize(background, size_wh, interpolation=cv2.INTER_CUBIC)

    def pictures():
        for number in range(length):
            picture = scene.copy()
            for frames, share, (x, y, width, height) in zip(clips, shares, places, strict=True):
                part = picture[y : y + height, x : x + width]
                shown = cv2.resize(frames[number], (width, height), interpolation=cv2.INTER_CUBIC)
                weight = cv2.resize(share[number], (width, height))
                part[:] = cv2.blendLinear(shown, part, weight, 1 - weight) if cut_out else shown
            yield picture

    write_noisy(path, pictures(), size_wh, random)
    return [_boxes(share, place, size_wh) for share, place in zip(shares, places, strict=True)]


def write_noisy(path, pictures, size_wh, random, *, rate=25, levels=_NOISE_LEVELS):
    shape = (_NOISE_PICTURES, *size_wh[::-1], 1)
    noise = np.rint(levels * random.standard_normal(shape, np.float32)).astype(np.int8).repeat(3, 3)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": "23", "preset": "superfast"})
        stream.width, stream.height = size_wh
        stream.thread_count = 1
        for number, picture in enumerate(pictures):
            noisy = cv2.add(picture, noise[number % _NOISE_PICTURES], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "rgb24")))
        container.mux(stream.encode())


def _places(count, size_wh, random):
    """Rectangles (x, y, width, height) that do not overlap."""
    while True:
        places = []
        for _ in range(count):
            pixels = np.exp(random.uniform(*np.log(PERSON_PIXELS)))
            size = np.rint(np.array([180, 144]) * pixels / _WEIZMANN_PERSON_PIXELS).astype(int)
            if (size > size_wh).any():
                break
            corner = random.integers(np.array(size_wh) - size + 1)
            if any(((corner < p[:2] + p[2:]) & (p[:2] < corner + size)).all() for p in places):
                break
            places.append(np.concatenate([corner, size]))
        else:
            return [place.tolist() for place in places]


def _boxes(shares, place, size_wh):
    rows, scale = [], place[2] / shares.shape[2]
    for number, share in enumerate(shares):
        x, y, width, height = cv2.boundingRect((share > 0.5).astype(np.uint8))
        if height > 20:
            corners = np.array([[x, y], [x + width, y + height]]) * scale + place[:2]
            rows.append([number / 25, *(corners / size_wh).ravel().tolist()])
    return rows
