// Shows the view that the address names. A view is an async function that returns its elements.

import { address } from "./api.js";
import { datasetView, datasetsView } from "./datasets.js";
import { fill, problem, waiting } from "./dom.js";
import { modelsView } from "./models.js";
import { videoView } from "./video.js";
import { searchView, videosView } from "./videos.js";

const ROUTES = {
  "/": [videosView, "videos"],
  "/video": [videoView, "videos"],
  "/search": [searchView, "videos"],
  "/datasets": [datasetsView, "datasets"],
  "/dataset": [datasetView, "datasets"],
  "/models": [modelsView, "models"],
};

const main = document.querySelector("main");
let showing = new AbortController();

async function show(event) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const [path, query] = location.hash.slice(1).split("?");
  const [view, section] = ROUTES[path] ?? ROUTES["/"];
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  fill(main, waiting("Loading"));
  const content = await view(Object.fromEntries(new URLSearchParams(query)), signal).catch(problem);
  if (signal.aborted) return;
  fill(main, content);
  document.title = [main.querySelector("h1")?.textContent, "Kinesight"].filter(Boolean).join(" · ");
  if (event && !document.activeElement.matches("input")) main.focus({ preventScroll: true });
}

document.querySelector("#search").onsubmit = (event) => {
  event.preventDefault();
  location.hash = address("/search", { text: event.target.elements.text.value.trim() });
};
addEventListener("hashchange", show);
show();
