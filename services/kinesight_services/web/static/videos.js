// The front page with the stored videos, and the results of a search.

import { address, allPages, datasetPath, isUnderWay, json, send } from "./api.js";
import { clipCard, foundGrid } from "./cards.js";
import { datasetNameInput } from "./datasets.js";
import { element, fillWhenReady, hint, textForm } from "./dom.js";
import { PagedGrid } from "./lists.js";
import { Selection } from "./selection.js";
import { clock, count } from "./text.js";
import { dropZone } from "./uploads.js";

const STATUS_BADGES = {
  queued: "Queued",
  running: "Extracting",
  failed: "Failed",
  cancelled: "Cancelled",
};

export async function videosView(_, view) {
  function toCard({ id, name }) {
    const card = clipCard({ video_id: id, name }, selection.checkbox(name));
    card.update = (video) => {
      card.item = video;
      const tag = STATUS_BADGES[video.status] ?? clock(video.seconds);
      card.describe({ tag, extracted: video.status === "done" });
    };
    return card;
  }

  async function addToDataset(videos, name) {
    for (const { id } of videos) await send("PUT", `${datasetPath(name)}/videos/${id}`);
    const link = element("a", { href: address("#/dataset", { name }) }, name);
    return element("span", {}, `Added ${count(videos.length, "video")} to `, link, ".");
  }

  const loadPage = (page) => json("videos", page, view);
  const grid = new PagedGrid(loadPage, (video) => video.id, toCard, "No videos yet.");
  const selection = new Selection(grid.node);
  const [datasets] = await Promise.all([allPages("datasets", view.signal), grid.refresh()]);
  const [name, names] = datasetNameInput("Data set", datasets);
  selection.offer(textForm(name, "Add to the data set", selection.acting(addToDataset)), names);
  view.refresh = () => grid.refresh();
  view.isBusy = () => grid.items.some(isUnderWay);
  return [
    element("h1", {}, "Videos"),
    dropZone("Drop a video to see what happens in it"),
    grid.nodes,
    selection.node,
  ];
}

export async function searchView({ text }, view) {
  if (!text?.trim())
    return [element("h1", {}, "Search"), hint("Type what to look for, such as “someone falls”.")];
  const search = async () => foundGrid((await json("search", { text, limit: 24 }, view)).similar);
  return [
    element("h1", {}, `Clips that fit “${text}”`),
    fillWhenReady(element("div"), "Searching", search),
  ];
}
