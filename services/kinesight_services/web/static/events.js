// The feed of events, beside the clip of the chosen one. One key reviews it and moves on.

import { address, allPages, json, request, send } from "./api.js";
import { datasetNameInput } from "./datasets.js";
import { choice, element, field, fill, hint, isTyping, setText, textForm } from "./dom.js";
import { KeyedList, PagedGrid } from "./lists.js";
import { reporting } from "./notices.js";
import { joined, percent } from "./text.js";

export const HEALTH = {
  ok: "Watching",
  connecting: "Connecting",
  connected: "Connected",
  recovered: "Recovered",
  offline: "Offline",
  disconnected: "Disconnected",
  frozen: "Frozen",
  dark: "Dark",
  behind: "Behind",
  unwatched: "Not watched",
};
const KINDS = { unreviewed: "To review", reviewed: "Reviewed", health: "Camera health" };
const EMPTY = "There are no such events.";
const CLASS_KEYS = [..."123456789"];
// An event that is older than this and has no clip will not get one.
const CLIP_MILLISECONDS = 120_000;

const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

function title({ event, label, seconds }) {
  if (!label) return HEALTH[event];
  return event === "ongoing" ? `${label} for ${Math.round(seconds)} s` : label;
}

function facts({ camera, zones, subject, event, seconds, score }) {
  const lasted = event === "start" && seconds != null && `${seconds.toFixed(1)} s`;
  const who = subject != null && `subject ${subject}`;
  return joined(camera, zones?.join(", "), who, lasted, score != null && percent(score));
}

function verdictOf({ review }) {
  const words = { confirmed: "Confirmed", false_alarm: "False alarm" };
  return review ? (words[review.verdict] ?? `Corrected to ${review.label}`) : "";
}

function row({ id }, onChoice) {
  const picture = element("img", { src: `v1/events/${id}/picture`, alt: "", loading: "lazy" });
  picture.onerror = () => picture.remove();
  const [name, about, time] = ["strong.name", "span.hint.name", "span.hint"].map((t) => element(t));
  const onclick = (click) => (click.preventDefault(), onChoice(id));
  const text = element("span.about", {}, name, about, time);
  const link = element(
    "a",
    { href: "#/cameras", onclick },
    element("span.still", {}, picture),
    text,
  );
  const update = (event) => {
    setText(name, joined(title(event), verdictOf(event)));
    setText(about, facts(event));
    setText(time, moment(event.time));
  };
  return Object.assign(element("li", { "data-id": id }, link), { update });
}

/** Puts the outline round the subject, in a video that is centred in its element. */
function placeOutline(outline, video, boxes = []) {
  const box = boxes.find(([seconds]) => Math.abs(seconds - video.currentTime) < 0.25);
  outline.hidden = !box;
  if (!box) return;
  const scale = Math.min(video.clientWidth / video.videoWidth, video.clientHeight / video.videoHeight);
  const [width, height, [, x0, y0, x1, y1]] = [scale * video.videoWidth, scale * video.videoHeight, box];
  Object.assign(outline.style, {
    translate: `${(x0 - 0.5) * width}px ${(y0 - 0.5) * height}px`,
    width: `${(x1 - x0) * width}px`,
    height: `${(y1 - y0) * height}px`,
  });
}

/** Shows one event. `judge` is given a verdict and, for a correction, a label. */
function reviewPanel(judge, undo, datasetInput) {
  const video = element("video", { controls: true, loop: true, playsinline: true });
  Object.assign(video, { muted: true, autoplay: true });
  const [heading, about, state] = [element("h2"), hint(), hint()];
  const outline = element("span.outline", { hidden: true });
  const mark = element("span.mark");
  const track = element("div.track", { title: "The marked seconds get the label" }, mark);
  const keyed = (key, text, onclick, style = "") =>
    element(`button${style}`, { onclick }, key && element("kbd", {}, key), text);
  const confirm = keyed("C", "Confirm", () => judge("confirmed"), ".primary");
  const reject = keyed("F", "False alarm", () => judge("false_alarm"));
  const classes = new KeyedList(
    element("div.chips"),
    ([key, label]) => `${key} ${label}`,
    ([key, label]) => keyed(key, label, () => judge("corrected", label), ".chip"),
  );
  const other = element("input", { placeholder: "Another class", "aria-label": "Another class" });
  const correct = (label) => (other.blur(), judge("corrected", label));
  const controls = element(
    "div",
    {},
    element("div.row.wrap", {}, confirm, reject),
    hint("Or say what it really was:"),
    classes.node,
    element("div.pair", {}, textForm(other, "Correct", correct), field("Data set", datasetInput)),
  );
  const node = element("section.panel.review", { "aria-label": "Chosen event" });
  fill(node, heading, about, element("div.screen", {}, video, outline), track, state, controls);
  let shown;

  // The border is lit for as long as the clip shows the event's own seconds.
  video.ontimeupdate = video.ondurationchange = () => {
    const { start, end } = shown?.clip ?? {};
    video.classList.toggle("within", start <= video.currentTime && video.currentTime <= end);
    const share = (seconds) => `${(100 * seconds) / video.duration}%`;
    Object.assign(mark.style, { left: share(start), width: share(end - start) });
    placeOutline(outline, video, shown?.clip?.boxes);
  };

  function show(event, labels) {
    const [before, isNew] = [shown, event?.id !== shown?.id];
    shown = event;
    node.hidden = !event;
    if (!event) return video.pause();
    if (isNew) video.poster = `v1/events/${event.id}/picture`;
    if (event.clip && (isNew || !before.clip)) {
      video.src = `v1/events/${event.id}/clip#t=${Math.max(0, event.clip.start - 1.5)}`;
    } else if (isNew) {
      video.removeAttribute("src");
      video.load();
    }
    video.controls = Boolean(event.clip);
    video.hidden = !event.clip && !event.label;
    track.hidden = !event.clip || !event.label;
    setText(heading, title(event));
    setText(about, joined(facts(event), moment(event.time)));
    const isComing = Date.now() - new Date(event.time) < CLIP_MILLISECONDS;
    const lack = isComing ? "Its clip is still being recorded." : "It has no clip to review.";
    const { dataset, video_id: id } = event.review ?? {};
    const text = event.review ? `${verdictOf(event)}. ` : event.label && !event.clip && lack;
    if (isNew || state.said !== text) {
      const href = address("#/video", { id, dataset });
      const link = event.review && element("a", { href }, `Open it in ${dataset}`);
      const withdraw = event.review && keyed("", "Withdraw", () => undo(event.id), ".chip");
      fill(state, event.message, (state.said = text), link, link && " ", withdraw);
    }
    controls.hidden = !event.label || !event.clip;
    classes.show(labels.slice(0, 30).map((label, index) => [CLASS_KEYS[index], label]));
  }

  return { node, show };
}

export async function eventFeed(camera, view) {
  const [datasets, models] = await Promise.all(
    ["datasets", "models"].map((path) => allPages(path, view.signal)),
  );
  const live = models.find((model) => model.live && model.dataset);
  const [datasetInput, datasetNames] = datasetNameInput("Data set", datasets);
  datasetInput.value = localStorage.reviewInto ?? live?.dataset ?? "events";
  datasetInput.onchange = () => (localStorage.reviewInto = datasetInput.value);
  // Classes are only ever added, so that a key keeps its meaning.
  const labels = new Set();
  const filter = { kind: "unreviewed", camera, label: "" };
  const judged = [];
  let [chosenId, isSaving] = [null, false];

  const load = (page) => json("events", { ...filter, ...page }, view);
  const grid = new PagedGrid(
    load,
    ({ id }) => id,
    (event) => row(event, (id) => (choose(id), panel.node.scrollIntoView({ block: "nearest" }))),
    EMPTY,
  );
  grid.node.className = "feed";
  grid.node.ariaLabel = "Events";
  const chosen = () => grid.items.find(({ id }) => id === chosenId);
  const neighbour = (step) => grid.items[grid.items.indexOf(chosen()) + step];
  const labelFilter = element("select", { "aria-label": "Class" }, new Option("All classes", ""));

  function choose(id) {
    chosenId = id;
    if (!chosen()) chosenId = (grid.items.find(({ clip }) => clip) ?? grid.items[0])?.id;
    for (const { label } of grid.items) if (label) labels.add(label);
    for (const label of [...labels].slice(labelFilter.length - 1))
      labelFilter.add(new Option(label, label));
    for (const child of grid.node.children)
      child.firstChild.ariaCurrent = child.dataset.id === chosenId ? "true" : null;
    panel.show(chosen(), [...labels]);
    undoButton.hidden = !judged.length;
  }

  function move(step) {
    choose(neighbour(step)?.id ?? chosenId);
    grid.node.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** One change at a time, so that a second press cannot judge an event that nobody has seen. */
  const saving = (change) =>
    reporting(async (...parameters) => {
      if (isSaving) return;
      isSaving = true;
      try {
        const next = await change(...parameters);
        await grid.refresh();
        choose(next);
      } finally {
        isSaving = false;
      }
    });

  const judge = saving(async (verdict, label) => {
    const [event, place] = [chosen(), grid.items.indexOf(chosen())];
    const others = [...grid.items.slice(place + 1), ...grid.items.slice(0, place).reverse()];
    const next = others.find(({ clip }) => clip);
    if (!event?.label || !event.clip || !datasetInput.reportValidity()) return chosenId;
    const body = label === event.label ? { verdict: "confirmed" } : { verdict, label };
    await send("PUT", `events/${event.id}/review`, { ...body, dataset: datasetInput.value });
    if (label) labels.add(label);
    if (event.review) return event.id;
    judged.push(event.id);
    return next?.id;
  });

  const undo = saving(async (id = judged.at(-1)) => {
    if (id) await request(`events/${id}/review`, {}, { method: "DELETE" });
    if (judged.includes(id)) judged.splice(judged.indexOf(id), 1);
    return id ?? chosenId;
  });

  const panel = reviewPanel(judge, undo, datasetInput);
  const undoButton = element("button", { onclick: () => undo() }, element("kbd", {}, "U"), "Undo");
  const commands = {
    c: () => judge("confirmed"),
    f: () => judge("false_alarm"),
    u: undo,
    j: () => move(1),
    k: () => move(-1),
  };

  function onKey({ key, repeat, target, altKey, ctrlKey, metaKey }) {
    if (altKey || ctrlKey || metaKey || isTyping(target) || target.closest("dialog, select"))
      return;
    const label = [...labels][CLASS_KEYS.indexOf(key)];
    if (repeat && !"jk".includes(key)) return;
    if (label) judge("corrected", label);
    else commands[key.toLowerCase()]?.();
  }
  addEventListener("keydown", onKey, { signal: view.signal });

  async function narrow(change) {
    Object.assign(filter, change);
    await grid.restart();
    choose(null);
  }
  labelFilter.onchange = () => (labelFilter.blur(), narrow({ label: labelFilter.value }));
  const kinds = choice(KINDS, filter.kind, (kind) => {
    labelFilter.hidden = kind === "health";
    narrow({ kind, label: labelFilter.hidden ? "" : labelFilter.value });
  });
  const heading = element(
    "div.heading",
    {},
    element("h2", {}, camera ? `Events of ${camera}` : "Events"),
    element("div.row.wrap", {}, undoButton, kinds, labelFilter),
  );
  const keys = element("p.hint.shortcuts", {}, "J and K choose the next and the previous event.");
  const list = element("div.listed", {}, grid.nodes, keys);
  const node = element(
    "section",
    {},
    heading,
    element("div.events", {}, list, panel.node),
    datasetNames,
  );
  const refresh = async (classes) => {
    for (const label of classes) labels.add(label);
    if (isSaving) return;
    await grid.refresh();
    if (!isSaving) choose(chosenId);
  };
  return { node, refresh };
}
