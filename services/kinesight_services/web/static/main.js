// Shows the view that the address names, and keeps the latest lists for the Back button.

import { address } from "./api.js";
import { camerasView } from "./cameras.js";
import { compareView } from "./compare.js";
import { datasetView } from "./dataset.js";
import { datasetsView } from "./datasets.js";
import { element, fill, fillWhenReady, isTyping } from "./dom.js";
import { modelsView } from "./models.js";
import { videoView } from "./video.js";
import { searchView, videosView } from "./videos.js";

// A view is an async function that builds its elements once. It then changes them in place.
const ROUTES = {
  "/": [videosView, "videos"],
  "/video": [videoView, "videos"],
  "/search": [searchView, "videos"],
  "/datasets": [datasetsView, "datasets"],
  "/dataset": [datasetView, "datasets"],
  "/models": [modelsView, "models"],
  "/compare": [compareView, "models"],
  "/cameras": [camerasView, "cameras"],
};
const VIEWS_KEPT = 8;
const POLL_MILLISECONDS = 2000;

class View {
  node = element("div.view");
  // A view sets these: how to bring itself up to date, whether it is waiting for a change on the
  // server, and whether it may be kept when it is left.
  refresh = async () => {};
  isBusy = () => false;
  isKept = true;
  #ended = new AbortController();
  signal = this.#ended.signal;
  #isStale = false;
  #isRefreshing = false;

  end() {
    this.#ended.abort();
  }

  /** Changes that come in a burst cause one more refresh. One that fails is tried at each poll. */
  async catchUp({ changed }) {
    this.#isStale ||= changed || this.isBusy();
    if (this.#isRefreshing) return;
    this.#isRefreshing = true;
    try {
      while (this.#isStale) {
        this.#isStale = false;
        await this.refresh();
      }
    } catch {
      this.#isStale = true;
    }
    this.#isRefreshing = false;
  }
}

const main = document.querySelector("main");
const kept = new Map();
let showing;

function leave() {
  Object.assign(showing, { scroll: scrollY, focused: document.activeElement });
  if (showing.isKept) kept.set(showing.entry, showing);
  else showing.end();
  for (const [entry, view] of [...kept].slice(0, -VIEWS_KEPT)) {
    view.end();
    kept.delete(entry);
  }
}

function nameTheTab() {
  document.title = [main.querySelector("h1")?.textContent, "Kinesight"].filter(Boolean).join(" · ");
}

function show(event) {
  if (showing) leave();
  if (!history.state) history.replaceState(Math.random(), "");
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const [build, section] = ROUTES[path] ?? ROUTES["/"];
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  const known = kept.get(history.state);
  kept.delete(history.state);
  const view = (showing = known ?? Object.assign(new View(), { entry: history.state }));
  fill(main, view.node);
  scrollTo(0, view.scroll ?? 0);
  const place = view.node.contains(view.focused) ? view.focused : main;
  if (event && !isTyping(document.activeElement)) place.focus({ preventScroll: true });
  nameTheTab();
  if (known) return view.catchUp({ changed: true });
  new MutationObserver(nameTheTab).observe(view.node, { childList: true });
  const parameters = Object.fromEntries(new URLSearchParams(query));
  fillWhenReady(view.node, "Loading", () => build(parameters, view));
}

const search = document.querySelector("#search");
search.onsubmit = (event) => {
  event.preventDefault();
  const wanted = address("#/search", { text: search.elements.text.value.trim() });
  if (wanted !== location.hash) return (location.hash = wanted);
  showing.isKept = false;
  show();
};
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
addEventListener("changed", () => showing.catchUp({ changed: true }));
setInterval(() => document.hidden || showing.catchUp({ changed: false }), POLL_MILLISECONDS);
show();
