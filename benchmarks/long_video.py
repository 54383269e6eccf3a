"""Peak memory and time of extraction and of a timeline, for a long video and one a tenth as long.

python benchmarks/long_video.py --minutes 60 --model model/
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

RATE = 30
LOOP_SECONDS = 12
TARGET_MEGABYTES = 2000


def write_loop(path: Path) -> None:
    """A figure crosses a textured room in half of the loop. In the other half nothing moves."""
    room = cv2.resize(np.random.default_rng(0).integers(80, 180, (45, 80, 3), np.uint8), (640, 360))
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "g": "60"})
        stream.width, stream.height = 640, 360
        for index in range(LOOP_SECONDS * RATE):
            picture, x = room.copy(), 4 * index - 40
            swing = round(35 * np.sin(index / 4))
            cv2.circle(picture, (x, 110), 20, (230, 190, 160), -1)
            cv2.line(picture, (x, 140), (x, 220), (200, 40, 40), 30)
            for foot in (x - swing, x + swing):
                cv2.line(picture, (x, 220), (foot, 310), (30, 30, 90), 14)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(stream.encode())


def write_repeats(loop: Path, path: Path, repeats: int) -> None:
    with av.open(loop) as first, av.open(path, "w") as file:
        stream = file.add_stream_from_template(first.streams.video[0])
        for repeat in range(repeats):
            with av.open(loop) as part:
                for packet in part.demux():
                    if packet.size:
                        shift = int(repeat * LOOP_SECONDS / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        file.mux(packet)


def run(arguments: list[str], store: Path) -> tuple[float, float]:
    """The command's seconds, and the peak megabytes of its largest process."""
    began = time.perf_counter()
    with subprocess.Popen(
        [Path(sys.executable).with_name("kinesight"), *arguments],
        env=os.environ | {"KINESIGHT_STORE_URL": str(store)},
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"kinesight {arguments[0]} failed.")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, usage.ru_maxrss * bytes_per_unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2, help="length of the long video")
    parser.add_argument("--model", help="a model folder (default: zero-shot, two labels)")
    options = parser.parse_args()
    model = ["--model", options.model] if options.model else ["--labels", "walking,waving"]
    commands = {
        "extract": ["extract"],
        "timeline": ["predict", "--timeline", *model],
        "predict": ["predict", *model],
    }

    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_loop(folder / "loop.mp4")
        for command in ("extract", "predict"):  # so that no export or compilation is measured
            run([*commands[command], str(folder / "loop.mp4")], folder / "warm-up")
        for minutes in (options.minutes / 10, options.minutes):
            repeats = max(1, round(60 * minutes / LOOP_SECONDS))
            video = folder / f"{minutes}.mp4"
            write_repeats(folder / "loop.mp4", video, repeats)
            for title, command in commands.items():
                seconds, megabytes = run([*command, str(video)], folder / f"store-{minutes}")
                rows.append((title, repeats * LOOP_SECONDS / 60, seconds, megabytes))

    print("| Command | Video, minutes | Seconds, from cold | Peak MB of a process |")
    print("|---|---|---|---|")
    for title, minutes, seconds, megabytes in sorted(rows):
        print(f"| {title} | {minutes:g} | {seconds:.1f} | {megabytes:.0f} |")
    if max(megabytes for *_, megabytes in rows) > TARGET_MEGABYTES:
        sys.exit(f"A process took more than {TARGET_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
