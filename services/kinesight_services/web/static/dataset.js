// One data set: its recordings and clips, labelling them one by one or in bulk, and training.

import { address, datasetPath, json, orElse, send } from "./api.js";
import { clipCard } from "./cards.js";
import { renameForm } from "./classes.js";
import { faultOfName } from "./datasets.js";
import { button, chip, counted, element, fill, options, problem, textForm } from "./dom.js";
import { changeRows, labelForm } from "./labels.js";
import { KeyedList, PagedGrid } from "./lists.js";
import { Selection } from "./selection.js";
import { clock, count, joined } from "./text.js";
import { trainingPanel } from "./training.js";
import { leastSure } from "./unsure.js";
import { dropZone } from "./uploads.js";

const EMPTY = { clips: 0, unlabelled: 0, labels: {} };
const NO_PAGE = { items: [], next: null };
// What can be set for whole videos.
const SETTINGS = {
  "Fully labelled": { fully_labelled: true },
  "Partly labelled": { fully_labelled: false },
  "For testing": { split: "test" },
  "For training": { split: "train" },
  "For either": { split: null },
};

export async function datasetView({ name, label, show, named = "" }, view) {
  if (faultOfName(name)) return problem({ message: faultOfName(name) });
  const path = datasetPath(name);
  const [unsure, known] = [element("div"), element("datalist", { id: "known-labels" })];
  const training = trainingPanel(name, view);
  const rename = renameForm(name, (from, to) => label === from && filterBy({ label: to }));
  const filters = new KeyedList(element("div.chips"), (each) => each.key, filterChip);
  const grid = new PagedGrid(loadPage, keyOf, toCard, "Nothing here yet.");
  const selection = new Selection(grid.node);
  const clips = element("div", {}, grid.nodes, selection.node);
  let summary;

  /** "All" has a card for each video. The other filters have one for each row. */
  async function loadPage(page) {
    const query = { ...page, named: named.trim(), label };
    if (label) return json(path, query, view).catch(orElse(NO_PAGE));
    const unlabelled = show === "unlabelled";
    const videos = json(`${path}/videos`, { ...query, unlabelled }, view);
    const { items, next } = await videos.catch(orElse(NO_PAGE));
    return { items: items.map((video) => (video.is_recording ? video : video.whole)), next };
  }

  function toCard(item) {
    const form = !item.is_recording && labelForm(item, onSaved);
    const card = clipCard({ ...item, dataset: name }, selection.checkbox(item.name), form);
    function onSaved(labels) {
      card.item.labels = labels;
      loadSummary().catch(() => {});
    }
    card.update = (now) => {
      card.item = now;
      card.describe(form ? { tag: now.split } : aboutRecording(now));
      if (form) form.show(now.labels);
    };
    return card;
  }

  function filterChip({ wanted }) {
    const onclick = (event) => {
      event.preventDefault();
      filterBy(wanted);
    };
    const node = chip("", { href: address("#/dataset", { name, ...wanted }), onclick });
    node.update = ({ text, number }) => {
      fill(node, number == null ? text : counted(text, number));
      node.ariaCurrent = wanted.label === label && wanted.show === show ? "true" : null;
    };
    return node;
  }

  function showFilters() {
    const filter = (text, number, wanted) => ({ text, number, wanted, key: address("", wanted) });
    filters.show([
      filter("All", null, {}),
      filter("Unlabelled", summary.unlabelled, { show: "unlabelled" }),
      filter("Least sure", null, { show: "unsure" }),
      ...Object.entries(summary.labels).map(([each, clips]) =>
        filter(each, clips, { label: each }),
      ),
    ]);
    search.hidden = clips.hidden = show === "unsure";
    unsure.hidden = !clips.hidden;
  }

  function filterBy(wanted) {
    ({ label, show } = wanted);
    history.replaceState(history.state, "", address("#/dataset", { name, label, show, named }));
    showFilters();
    selection.clear();
    if (show === "unsure") leastSure(unsure, name, view, loadSummary);
    else grid.restart();
  }

  async function loadSummary() {
    summary = await json(`${path}/summary`, {}, view).catch(orElse(EMPTY));
    const classes = [...new Set([...Object.keys(summary.labels), summary.background])];
    const names = classes.filter(Boolean);
    if (String(names) !== String([...known.children].map((option) => option.value)))
      fill(known, options(names));
    rename.show(names);
    training.show(summary);
    download.hidden = !summary.clips;
    showFilters();
  }

  const search = element("input.find", {
    type: "search",
    value: named,
    maxlength: 300,
    placeholder: "Find by name",
    "aria-label": "Find by name",
    oninput: () => {
      named = search.value;
      filterBy({ label, show });
    },
  });
  const download = element("a.button", { href: `v1/${path}/labels.csv` }, "Download labels");
  selection.offer(...bulkActions(name, selection));
  view.refresh = () => Promise.all([loadSummary(), show !== "unsure" && grid.refresh()]);
  await view.refresh();
  if (show === "unsure") leastSure(unsure, name, view, loadSummary);
  const files = element("div.row.wrap", {}, dropZone("Drop videos or label files", name), download);
  return [
    element("div.heading", {}, element("h1", {}, name), files),
    training.node,
    element("div.heading.filters", {}, filters.node, search),
    rename,
    clips,
    unsure,
    known,
  ];
}

const keyOf = ({ video_id, start, end, subject, is_recording }) =>
  is_recording ? video_id : `${video_id} ${start ?? 0} ${end} ${subject ?? ""}`;

function aboutRecording({ seconds, ranges, fully_labelled, split }) {
  const state = fully_labelled ? "fully labelled" : ranges ? "partly labelled" : "not labelled";
  const text = joined(ranges && count(ranges, "range"), state);
  return { tag: joined(split, seconds && clock(seconds, 0)), text };
}

function bulkActions(name, selection) {
  const rowOf = ({ video_id, start, end, subject }) => ({ video_id, start, end, subject });
  const videoPath = ({ video_id }) => `${datasetPath(name)}/videos/${video_id}`;

  async function relabel(items, label) {
    const rows = items.filter((item) => !item.is_recording);
    const change = (row) => ({ ...rowOf(row), labels: [label], expected_labels: row.labels });
    await changeRows(name, rows.map(change));
    const rest = rows.length < items.length ? " Open a recording to label its ranges." : "";
    return `Labelled ${count(rows.length, "clip")} as “${label}”.${rest}`;
  }

  async function remove(items) {
    const ranges = items.reduce((sum, item) => sum + (item.ranges ?? item.labels.length), 0);
    const lost = ranges ? ` This removes ${count(ranges, "label")}.` : "";
    if (!confirm(`Take ${items.length} out of ${name}?${lost} The videos stay.`)) return;
    const rows = items.filter((item) => !item.is_recording);
    await changeRows(
      name,
      rows.map((row) => ({ ...rowOf(row), remove: true })),
    );
    for (const item of items) if (item.is_recording) await send("DELETE", videoPath(item));
    return `Took ${items.length} out of ${name}.`;
  }

  async function setVideos(items) {
    const videos = new Set(items.map(videoPath));
    for (const each of videos) await send("PUT", each, SETTINGS[setting.value]);
    return `Set ${count(videos.size, "video")} to “${setting.value}”.`;
  }

  const title = "Label of the selected clips";
  const input = element("input", { "aria-label": title, placeholder: "Label", maxlength: 300 });
  input.setAttribute("list", "known-labels");
  const choices = options(Object.keys(SETTINGS));
  const setting = element("select", { "aria-label": "Setting of the selected videos" }, choices);
  return [
    textForm(input, "Label", selection.acting(relabel)),
    element("div.row", {}, setting, button("Set", selection.acting(setVideos))),
    button("Take out of the data set", selection.acting(remove)),
  ];
}
