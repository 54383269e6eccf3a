// One video or a range of it: the player and timeline, with labels, predictions and similar clips.

import { allPages, isUnderWay, json, orElse, pause, send } from "./api.js";
import { showBoxes } from "./boxes.js";
import { foundGrid } from "./cards.js";
import {
  button,
  choice,
  element,
  fill,
  fillWhenReady,
  hint,
  isTyping,
  panel,
  problem,
  scoreBar,
} from "./dom.js";
import { Editor } from "./editor.js";
import { labelsPanel, savingLine } from "./membership.js";
import { notifyBriefly, reporting } from "./notices.js";
import { overlays } from "./overlays.js";
import { Player } from "./player.js";
import { Ranges } from "./ranges.js";
import { Scope, scopeControls } from "./scope.js";
import { clock, count, joined, span } from "./text.js";
import { timelinePanel } from "./timeline.js";

// One label for all of a longer video says little, and would take a while.
const LONGEST_PREDICTED_SECONDS = 60;
const LONGEST_CLIP_SECONDS = 15;

export async function videoView({ id, start, end, dataset, subject }, view) {
  view.isKept = false;
  const { signal } = view;
  const path = `videos/${encodeURIComponent(id)}`;
  const [video, datasets] = await Promise.all([
    json(path, {}, view).catch(orElse(null)),
    allPages("datasets", signal),
  ]);
  if (!video)
    return [
      element("h1", {}, "This video is not here"),
      hint("It may have been deleted. ", element("a", { href: "#/" }, "See all videos")),
    ];
  const range = { start: Number(start) || null, end: Number(end) || null };
  const stretch = { start: range.start ?? 0, end: range.end ?? video.seconds };
  const isRange = Boolean(range.start || range.end);
  const [player, ranges] = [new Player(video, signal), new Ranges(video)];
  const editor = new Editor(video, player, ranges);
  const layers = overlays(video.id, player, signal);
  const scope = new Scope(video);
  const scopes = scopeControls(scope, player, signal);
  showBoxes(editor);
  const similar = similarClips(path, range, signal);
  const onExtracted = () => {
    layers.refresh();
    similar.load();
  };
  const size = `${video.width} × ${video.height}`;
  const isShort = stretch.end - stretch.start <= LONGEST_PREDICTED_SECONDS;
  const nodes = [
    element(
      "div.heading",
      {},
      element(
        "div.title",
        {},
        element("h1", {}, video.name),
        hint(joined(size, clock(video.seconds), span(range))),
      ),
      // Someone who has opened a range means that range by "delete".
      !isRange && deleteButton(path, video, ranges),
    ),
    element(
      video.seconds > LONGEST_CLIP_SECONDS ? "div.watch.recording" : "div.watch",
      { tabindex: -1, onclick: releaseFocus },
      element(
        "section.panel",
        { "aria-label": "Player" },
        player.node,
        element("div.heading", {}, layers.node, scopes.choices),
        scopes.zones,
      ),
      timelinePanel(editor, scope, savingLine(video, ranges, signal), signal),
      element(
        "div.column",
        {},
        labelsPanel(video, ranges, datasets),
        isShort && panel("Predictions", predictions(path, range, signal)),
        extraction(path, video, signal, onExtracted),
      ),
    ),
    similar.node,
  ];
  // Among several data sets none is guessed, so that no label lands in the wrong one.
  const only = datasets.length > 1 ? "" : (datasets[0]?.name ?? "default");
  await ranges.load(dataset ?? video.clips[0]?.dataset ?? only, video.clips);
  if (isRange) editor.pointAt({ ...stretch, subject });
  return nodes;
}

/** After a click, Space should play and not click the same thing again. */
function releaseFocus({ detail, target, currentTarget }) {
  if (detail && !isTyping(document.activeElement) && !target.closest("select"))
    currentTarget.focus({ preventScroll: true });
}

function predictions(path, range, signal) {
  return fillWhenReady(element("div"), "Predicting", async () => {
    const answer = await json(`${path}/predictions`, range, { signal });
    const bars = answer.predictions.map(({ label, score }) => scoreBar(label, score));
    const unknown = answer.unknown && element("p", {}, "This shows none of the model's classes.");
    return [unknown, element("ol.scores", {}, bars), hint(`From RGB alone, by ${answer.model}`)];
  });
}

/** Shows how far the teachers have got, and goes away when they are done. */
function extraction(path, video, signal, onExtracted) {
  const body = element("div");
  const node = panel("Extraction", body);

  async function follow(now) {
    while (isUnderWay(now)) {
      const text = now.status === "queued" ? "Waiting for a worker." : "The teachers are watching.";
      const bar = element("progress", { value: now.progress, "aria-label": "Extraction" });
      fill(body, bar, hint(now.error?.message ?? `${text} You can label meanwhile.`));
      await pause(1, signal);
      now = await json(path, { clips: false }, { signal });
    }
    if (now.status === "failed") return offerRetry(now.error);
    if (now.status === "cancelled") return offerRetry({ message: "The extraction was cancelled." });
    node.hidden = true;
    onExtracted();
  }

  function offerRetry(error) {
    const retry = () =>
      json(`${path}/retry`, {}, { method: "POST", signal })
        .then(({ status }) => follow({ ...video, status }))
        .catch(offerRetry);
    fill(body, problem(error), button("Try again", retry));
  }

  follow(video).catch(offerRetry);
  return node;
}

function similarClips(path, range, signal) {
  const results = element("div", {}, hint("These appear once the video is extracted."));
  let by = "look";
  const search = async () =>
    foundGrid((await json(`${path}/similar`, { ...range, by, limit: 12 }, { signal })).similar);
  const load = () => fillWhenReady(results, "Searching", search);
  const switches = choice({ look: "Look alike", motion: "Move alike" }, by, (key) => {
    by = key;
    load();
  });
  const heading = element("div.heading", {}, element("h2", {}, "Similar clips"), switches);
  return { load, node: element("section", { "aria-label": "Similar clips" }, heading, results) };
}

function deleteButton(path, video, ranges) {
  async function remove() {
    const elsewhere = video.clips.filter((row) => row.dataset !== ranges.dataset);
    const labels = ranges.all.length + elsewhere.flatMap((row) => row.labels).length;
    if (!confirm(`Delete the video ${video.name} for good, with ${count(labels, "label")}?`))
      return;
    await send("DELETE", path);
    notifyBriefly("deleted", `${video.name} is deleted.`);
    location.hash = "/";
  }
  return button("Delete video", reporting(remove));
}
