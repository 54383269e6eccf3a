// The front page with the stored videos, and the results of a search.

import { json, pause } from "./api.js";
import { clipCard, foundGrid, pagedGrid } from "./cards.js";
import { clock, element, fill, fillWhenReady } from "./dom.js";
import { dropZone } from "./uploads.js";

const PAGE_SIZE = 48;
const STATUS_BADGES = {
  queued: "Queued",
  running: "Extracting",
  failed: "Failed",
  cancelled: "Cancelled",
};

export async function videosView(_, signal) {
  const shown = new Map();
  const holder = element("div");
  const loadPage = (cursor) => json("videos", { cursor, limit: PAGE_SIZE }, { signal });

  function toCard(video) {
    const badge = STATUS_BADGES[video.status] ?? clock(video.seconds);
    const card = clipCard({ ...video, badge, extracted: video.status === "done" });
    shown.set(video.id, { card, status: video.status });
    return card;
  }

  async function load() {
    fill(holder, await pagedGrid(loadPage, toCard, "No videos yet."));
  }

  async function followExtraction() {
    for (;;) {
      await pause(2, signal);
      if (![...shown.values()].some(({ status }) => status === "queued" || status === "running"))
        continue;
      const newest = await loadPage().catch(() => ({ items: [] }));
      for (const video of newest.items) {
        const old = shown.get(video.id);
        if (!old || old.status === video.status) continue;
        const focused = old.card.contains(document.activeElement);
        const card = toCard(video);
        old.card.replaceWith(card);
        if (focused) card.querySelector("a").focus();
      }
    }
  }

  await load();
  addEventListener("uploaded", load, { signal });
  followExtraction().catch(() => {});
  return [element("h1", {}, "Videos"), dropZone("Drop a video to see what happens in it"), holder];
}

export async function searchView({ text }, signal) {
  const search = async () =>
    foundGrid((await json("search", { text, limit: 24 }, { signal })).similar);
  return [
    element("h1", {}, `Clips that fit “${text}”`),
    fillWhenReady(element("div"), "Searching", search),
  ];
}
