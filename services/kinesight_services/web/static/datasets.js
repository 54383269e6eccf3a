// The list of data sets, and one data set by thumbnail.

import { address, allPages, json } from "./api.js";
import { clipCard, pagedGrid } from "./cards.js";
import { chip, count, counted, element, fill, fillWhenReady, hint } from "./dom.js";
import { labelForm, suggestions } from "./labels.js";
import { dropZone } from "./uploads.js";

const PAGE_SIZE = 48;
const LABELS_IN_A_SUMMARY = 8;

const link = (name, filter) => address("#/dataset", { name, ...filter });

function summary({ clips, labels, unlabelled }) {
  const classes = count(Object.keys(labels).length, "class");
  return `${count(clips, "clip")} · ${classes} · ${unlabelled} unlabelled`;
}

export async function datasetsView(_, signal) {
  const datasets = await allPages("datasets", signal);
  const tile = (dataset) => {
    const largest = Object.entries(dataset.labels).sort((a, b) => b[1] - a[1]);
    const labelChip = ([label, clips]) =>
      chip(counted(label, clips), { href: link(dataset.name, { label }) });
    return element(
      "li.panel",
      {},
      element("h2", {}, element("a", { href: link(dataset.name) }, dataset.name)),
      hint(summary(dataset)),
      element("div.chips", {}, largest.slice(0, LABELS_IN_A_SUMMARY).map(labelChip)),
    );
  };
  const name = element("input", {
    "aria-label": "New data set",
    placeholder: "Name",
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link(name.value.trim().normalize());
  };
  return [
    element(
      "div.heading",
      {},
      element("h1", {}, "Data sets"),
      element("form.row", { onsubmit }, name, element("button", {}, "New data set")),
    ),
    datasets.length
      ? element("ul.tiles", {}, datasets.map(tile))
      : hint("None yet. Start one here, or send labelled clips with “kinesight upload”."),
  ];
}

export async function datasetView({ name, label, show }, signal) {
  const path = `datasets/${encodeURIComponent(name)}`;
  const [filters, clips] = [element("div.filters"), element("div")];

  async function loadFilters() {
    const dataset = (await allPages("datasets", signal)).find((each) => each.name === name);
    if (!dataset) return false;
    const filter = (text, wanted) =>
      chip(text, {
        href: link(name, wanted),
        "aria-current": wanted.label === label && wanted.show === show && "true",
      });
    const byLabel = ([each, number]) => filter(counted(each, number), { label: each });
    fill(
      filters,
      element(
        "div.chips",
        {},
        filter(counted("All", dataset.clips), {}),
        filter(counted("Unlabelled", dataset.unlabelled), { show: "unlabelled" }),
        filter("Least sure", { show: "unsure" }),
        Object.entries(dataset.labels).map(byLabel),
      ),
      suggestions(Object.keys(dataset.labels)),
    );
    return true;
  }

  const toCard = (row) =>
    clipCard(
      { ...row, id: row.video_id, badge: row.split },
      labelForm(row, { onSaved: loadFilters }),
    );

  async function leastSure() {
    let answer;
    for (;;) {
      answer = await json(`${path}/unsure`, {}, { signal });
      if (answer.complete) break;
      clips.firstChild.textContent = `Scoring: ${answer.scored} of ${answer.unlabelled} clips`;
    }
    if (!answer.unlabelled) return hint("Every clip has a label.");
    const unscored = answer.unlabelled - answer.scored;
    return [
      hint(
        "The model is least sure of these, so their labels will teach it most." +
          (unscored ? ` Unreadable, and left out: ${count(unscored, "clip")}.` : ""),
      ),
      element("ul.grid", {}, answer.items.map(toCard)),
    ];
  }

  async function load() {
    if (!(await loadFilters())) return fill(clips, hint("This data set has no clips yet."));
    if (show === "unsure") return fillWhenReady(clips, "Scoring the unlabelled clips", leastSure);
    const query = { label, unlabelled: show === "unlabelled", limit: PAGE_SIZE };
    const loadPage = (cursor) => json(path, { ...query, cursor }, { signal });
    fill(clips, await pagedGrid(loadPage, toCard, "No clips here."));
  }

  await load();
  addEventListener("uploaded", load, { signal });
  return [
    element("div.heading", {}, element("h1", {}, name), dropZone("Drop clips to add them", name)),
    filters,
    clips,
  ];
}
