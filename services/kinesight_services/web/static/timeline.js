// A lane for each action, with its segments as buttons that move the player.

import { address, json } from "./api.js";
import { element, fillWhenReady, hint, percent, span } from "./dom.js";

export function timeline(video, player, signal) {
  const node = element("div");
  const path = `videos/${video.id}/predictions`;
  const share = (seconds) => `${(100 * seconds) / video.seconds}%`;
  const onProgress = (done) =>
    (node.firstChild.textContent = `Watching the video: ${percent(done)}`);

  function segmentButton(segment, colour) {
    const description = `${segment.label}, ${span(segment)}, ${percent(segment.score)}`;
    return element("button.segment", {
      title: description,
      "aria-label": description,
      style: {
        left: share(segment.start),
        width: share(segment.end - segment.start),
        background: colour,
      },
      onclick: (event) => {
        event.stopPropagation();
        player.seek(segment.start);
      },
    });
  }

  function seekToPointer({ currentTarget, clientX }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    player.seek((video.seconds * (clientX - left)) / width);
  }

  function lane(label, number, segments) {
    // The golden angle keeps any number of hues apart.
    const colour = `oklch(68% 0.14 ${180 + 137.5 * number})`;
    const buttons = segments.map((segment) => segmentButton(segment, colour));
    return [
      element("span.name", { title: label }, label),
      element("div.track", { onclick: seekToPointer }, buttons),
    ];
  }

  const download = (format, text) => {
    const href = address(`v1/${path}`, { timeline: true, format });
    return element("a", { href, download: `${video.name}.${format}` }, text);
  };

  const moveMark = () => node.style.setProperty("--now", share(player.time));
  player.addEventListener("time", moveMark);
  moveMark();
  return fillWhenReady(node, "Watching the video", async () => {
    const { segments } = await json(path, { timeline: true }, { signal, onProgress });
    if (!segments.length) return hint("The model finds no action in this video.");
    const labels = [...new Set(segments.map((segment) => segment.label))];
    const lanes = labels.map((label, number) =>
      lane(
        label,
        number,
        segments.filter((segment) => segment.label === label),
      ),
    );
    return [
      element("div.lanes", {}, lanes),
      element(
        "p.hint",
        {},
        "Download as ",
        download("csv", "CSV"),
        " or ",
        download("vtt", "WebVTT"),
      ),
    ];
  });
}
