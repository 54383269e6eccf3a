// One video, or a range of it: the player beside its predictions, labels and similar clips.

import { allPages, json, pause, request } from "./api.js";
import { foundGrid } from "./cards.js";
import { chip, element, fill, fillWhenReady, hint, panel, problem, scoreBar, span } from "./dom.js";
import { labelForm, suggestions } from "./labels.js";
import { overlays } from "./overlays.js";
import { Player } from "./player.js";
import { timeline } from "./timeline.js";

// Ranges that come from a search are rounded to the model's time grid.
const SAME_TIME_SECONDS = 0.07;

export async function videoView({ id, start, end, dataset }, signal) {
  const path = `videos/${encodeURIComponent(id)}`;
  const [video, datasets] = await Promise.all([
    json(path, {}, { signal }),
    allPages("datasets", signal),
  ]);
  const range = { start: start ? Number(start) : null, end: end ? Number(end) : null };
  const player = new Player(video, signal);
  player.seek(range.start ?? 0);
  const layers = overlays(video.id, player, signal);
  const similar = similarClips(path, range, signal);
  const onExtracted = () => {
    layers.refresh();
    similar.load();
  };
  const facts = [`${video.width} × ${video.height}`, `${video.seconds.toFixed(1)} s`, span(range)];
  return [
    element(
      "div.heading",
      {},
      element("div", {}, element("h1", {}, video.name), hint(facts.filter(Boolean).join(" · "))),
      deleteButton(path, video),
    ),
    element(
      "div.watch",
      {},
      element(
        "div.column",
        {},
        element("section.panel", { "aria-label": "Player" }, player.node, layers.node),
        panel("Timeline", timeline(video, player, signal)),
      ),
      element(
        "div.column",
        {},
        panel("Predictions", predictions(path, range, signal)),
        extraction(path, video, signal, onExtracted),
        panel("Labels", labels(video, range, dataset, datasets)),
      ),
    ),
    similar.node,
  ];
}

function predictions(path, range, signal) {
  return fillWhenReady(element("div"), "Predicting", async () => {
    const answer = await json(`${path}/predictions`, range, { signal });
    const bars = answer.predictions.map(({ label, score }) => scoreBar(label, score));
    return [element("ol.scores", {}, bars), hint(`From RGB alone, by ${answer.model}`)];
  });
}

/** Shows how far the teachers have got, and goes away when they are done. */
function extraction(path, video, signal, onExtracted) {
  const body = element("div");
  const node = panel("Extraction", body);

  async function follow(now) {
    while (now.status === "queued" || now.status === "running") {
      const text = now.status === "queued" ? "Waiting for a worker." : "The teachers are watching.";
      const bar = element("progress", { value: now.progress, "aria-label": "Extraction" });
      fill(body, bar, hint(now.error?.message ?? `${text} Overlays and search follow.`));
      await pause(1, signal);
      now = await json(path, {}, { signal });
    }
    if (now.status === "failed") return offerRetry(now.error);
    if (now.status === "cancelled") return offerRetry({ message: "The extraction was cancelled." });
    node.hidden = true;
    onExtracted();
  }

  function offerRetry(error) {
    const retry = () => json(`${path}/retry`, {}, { method: "POST", signal });
    const onclick = () =>
      retry()
        .then(({ status }) => follow({ ...video, status }))
        .catch(offerRetry);
    fill(body, problem(error), element("button", { onclick }, "Try again"));
  }

  follow(video).catch(offerRetry);
  return node;
}

function labels(video, range, preferred, datasets) {
  const near = (a, b) => Math.abs(a - b) <= SAME_TIME_SECONDS;
  const isShown = ({ start, end }) =>
    near(start ?? 0, range.start ?? 0) && near(end ?? video.seconds, range.end ?? video.seconds);
  const rows = range.start || range.end ? video.clips.filter(isShown) : video.clips;
  const known = suggestions(datasets.flatMap((dataset) => Object.keys(dataset.labels)));
  const titled = (row) => [
    hint([row.dataset, row.split, span(row)].filter(Boolean).join(" · ")),
    labelForm(row),
  ];
  if (rows.length) return [element("div.rows", {}, rows.map(titled)), known];

  const value = preferred ?? datasets[0]?.name ?? "default";
  const dataset = element("input", { value, list: "known-datasets" });
  const names = datasets.map(({ name }) => element("option", { value: name }));
  const row = { video_id: video.id, name: video.name, labels: [], ...range };
  return [
    element("label", {}, element("span.hint", {}, "Add to the data set"), dataset),
    labelForm(row, { dataset: () => dataset.value.trim() || null }),
    element("datalist", { id: "known-datasets" }, names),
    known,
  ];
}

function similarClips(path, range, signal) {
  const results = element("div", {}, hint("These appear once the video is extracted."));
  let by = "look";
  const search = async () =>
    foundGrid((await json(`${path}/similar`, { ...range, by, limit: 12 }, { signal })).similar);
  const load = () => fillWhenReady(results, "Searching", search);
  const switches = Object.entries({ look: "Look alike", motion: "Move alike" }).map(([key, text]) =>
    chip(text, {
      "aria-pressed": String(key === by),
      onclick: ({ target }) => {
        by = key;
        for (const each of switches) each.ariaPressed = String(each === target);
        load();
      },
    }),
  );
  const heading = element(
    "div.heading",
    {},
    element("h2", {}, "Similar clips"),
    element("div.chips", {}, switches),
  );
  return { load, node: element("section", { "aria-label": "Similar clips" }, heading, results) };
}

function deleteButton(path, video) {
  const onclick = ({ target }) => {
    if (!confirm(`Delete ${video.name}, with its labels and features?`)) return;
    request(path, {}, { method: "DELETE" }).then(
      () => (location.hash = "/"),
      (error) => target.after(problem(error)),
    );
  };
  return element("button", { onclick }, "Delete");
}
