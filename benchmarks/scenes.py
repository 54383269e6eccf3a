"""Taught actions in new scenes, as uint8 RGB frames (T, H, W, 3)."""

import av
import cv2
import numpy as np


def frames_of(path):
    with av.open(str(path)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def pasted(frames, picture):
    """A Weizmann clip's person in front of another picture."""
    picture = cv2.resize(picture, frames.shape[2:0:-1], interpolation=cv2.INTER_AREA)
    shares = person_shares(frames)[..., None]
    return (shares * frames + (1 - shares) * picture).astype(np.uint8)


def person_shares(frames):
    """(T, H, W): how much of each pixel of a Weizmann clip is its person.

    Wall, pavement and road are level bands, so a person is what differs from its row's colour.
    """
    bands = np.median(frames[::4], axis=(0, 2))[:, None]
    moving = (np.median(frames[::2], axis=0) - frames).max(axis=3) > 25
    result = []
    for frame, moves in zip(frames, moving, strict=True):
        differs = (np.abs(frame - bands).max(axis=2) > 32) | moves
        solid = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
        count, parts = cv2.connectedComponents(solid)
        person = 1 + np.bincount(parts[moves], minlength=count + 1)[1:].argmax()
        result.append(cv2.GaussianBlur((parts == person).astype(np.float32), (3, 3), 0.6))
    return np.array(result)


def pedestrians(frames, *, length, every):
    """Still crops, twice as tall as the person, round each pedestrian who walks alone."""
    background = np.median(frames[::20], axis=0)

    def people(frame):
        differs = (np.abs(frame - background).max(axis=2) > 40).astype(np.uint8)
        solid = cv2.morphologyEx(differs, cv2.MORPH_CLOSE, np.ones((7, 3)))
        return cv2.connectedComponentsWithStats(solid)[2][1:, :4], differs

    for start in range(0, len(frames) - length, every):
        boxes, _ = people(frames[start + length // 2])
        _, at_first = people(frames[start])
        for x, y, width, height in boxes:
            left, top = x + width // 2 - height * 5 // 4, y - height // 2
            crop = frames[start : start + length, top:, left:][:, : 2 * height, : height * 5 // 2]
            is_alone = 60 < height < 130 and 1.8 < height / width < 4
            has_moved = at_first[y : y + height, x : x + width].mean() < 0.05
            is_inside = min(left, top) >= 0 and crop.shape[1:3] == (2 * height, height * 5 // 2)
            if is_alone and has_moved and is_inside:
                yield np.ascontiguousarray(crop)
