// One model, or two side by side, on a data set's test data: by class, and mistake by mistake.

import { address, allPages, datasetPath, send, untilEnded } from "./api.js";
import { clipCard } from "./cards.js";
import { choice, counted, element, field, fillWhenReady, hint, options, panel } from "./dom.js";
import { PagedGrid } from "./lists.js";
import { makeLiveButton } from "./models.js";
import { count, joined, length, percent, span, when } from "./text.js";
import { progressText } from "./training.js";

export async function compareView({ dataset, a = "", b }, view) {
  const lists = ["models", "datasets"].map((path) => allPages(path, view.signal));
  const [models, datasets] = await Promise.all(lists);
  if (!datasets.length) return hint("Models are compared on a data set, and there is none yet.");
  dataset ??= datasets[0].name;
  const heads = new Map([a, b].filter(Boolean).map((version) => [version, modelHead(version)]));
  const showLive = (now) => now.forEach((model) => heads.get(model.version)?.update(model));
  showLive(models);
  view.refresh = async () => showLive(await allPages("models", view.signal));

  async function compare(say) {
    const asked = await send("POST", `${datasetPath(dataset)}/comparisons`, {
      models: [...heads.keys()],
    });
    const job = await untilEnded(await asked.json(), view.signal, (now) => say(progressText(now)));
    if (job.status !== "done") throw job.error ?? new Error("The comparison was cancelled.");
    return [
      panel("Result", verdict(job.result), table(job.result.models, [...heads.values()])),
      await mistakes(job.result.models, dataset),
    ];
  }

  const select = (value, ...choices) => Object.assign(element("select", {}, choices), { value });
  const versions = () =>
    models.map((m) => new Option(joined(m.version, m.dataset, when(m.published)), m.version));
  const chosen = {
    dataset: select(dataset, options(datasets.map(({ name }) => name))),
    a: select(a, new Option("None", ""), versions()),
    b: select(b, versions()),
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const query = Object.entries(chosen).map(([key, node]) => [key, node.value]);
    const wanted = address("#/compare", Object.fromEntries(query));
    if (wanted === location.hash) fillWhenReady(result, "Starting", compare);
    else location.hash = wanted;
  };
  const fields = [
    field("Model", chosen.b),
    field("Against", chosen.a),
    field("On", chosen.dataset),
  ];
  const result = fillWhenReady(element("div"), "Starting", compare);
  return [
    element("h1", {}, heads.size > 1 ? "Compare models" : "Test a model"),
    element("form.row.wrap", { onsubmit }, fields, element("button", {}, "Compare")),
    result,
  ];
}

function modelHead(version) {
  const [badge, activate] = [element("span.live", {}, "Live"), makeLiveButton(version)];
  const date = hint();
  const node = element("th", { scope: "col" }, element("p", {}, version, badge), date, activate);
  node.update = ({ live, published }) => {
    [badge.hidden, activate.hidden] = [!live, live];
    date.textContent = when(published);
  };
  return node;
}

const figuresOf = (model) => model.timeline ?? model.test.rgb_only;
const classesOf = (model) => figuresOf(model).classes ?? figuresOf(model).per_class;
const points = (share) => (100 * share).toFixed(1).replace("-", "−");

function verdict({ models, difference }) {
  const { clips, hours, videos } = figuresOf(models[0]);
  const data = clips ? count(clips, "clip") : `${length(hours)} of ${count(videos, "recording")}`;
  const basis = hint(`Tested on ${data}. The brackets and lines are 95% intervals.`);
  if (!difference) return basis;
  const [gain, interval] = [difference.frame_accuracy ?? difference.accuracy, difference.interval];
  const size = `${points(Math.abs(gain))} points ${gain < 0 ? "worse" : "better"}`;
  const title = `${models[1].model} is ${gain ? size : "level"} overall. `;
  const isClear = interval && (interval[0] > 0 || interval[1] < 0);
  const doubt = interval
    ? `The difference lies between ${interval.map(points).join(" and ")}, so it is ` +
      (isClear ? "more than chance." : "possibly chance.")
    : "One test recording cannot tell whether that is chance.";
  return [element("p", {}, element("strong", {}, title), doubt), basis];
}

/** A share as a dot on a scale from 0 to 100%, with its interval as a line. */
function share(value, interval) {
  if (value == null) return hint("–");
  const [low, high] = interval ?? [value, value];
  const line = { left: `${100 * low}%`, right: `${100 - 100 * high}%` };
  const marks = [
    element("i", { style: line }),
    element("b", { style: { left: `${100 * value}%` } }),
  ];
  const limits = interval && element("span.hint", {}, ` (${percent(low)} to ${percent(high)})`);
  return [element("p", {}, percent(value), limits), element("div.interval", {}, marks)];
}

function classCell(figures) {
  if (!figures) return hint("–");
  const { recall, recall_interval, precision, false_alarms_per_hour: alarms } = figures;
  const limits = figures.false_alarms_per_hour_interval?.map(Math.round).join(" to ");
  const wrong =
    alarms != null
      ? `${Math.round(alarms)} false alarms an hour` + (limits ? ` (${limits})` : "")
      : precision != null && `Precision ${percent(precision)}`;
  return [share(recall, recall_interval), hint(wrong)];
}

function table(models, heads) {
  const row = (title, note, cellOf) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, title, hint(note)),
      models.map((model) => element("td", {}, cellOf(model))),
    );
  const overall = (model) => {
    const { frame_accuracy, accuracy, accuracy_interval } = figuresOf(model);
    return share(frame_accuracy ?? accuracy, accuracy_interval);
  };
  const byClass = (label) => {
    const { events, clips } = models.map((model) => classesOf(model)[label]).find(Boolean);
    const note = `Found, of ${clips == null ? count(events, "event") : count(clips, "clip")}`;
    return row(label, note, (model) => classCell(classesOf(model)[label]));
  };
  const labels = [...new Set(models.flatMap((model) => Object.keys(classesOf(model))))].sort();
  const commonest = `The commonest answer: ${percent(figuresOf(models[0]).majority_accuracy)}`;
  const body = [row("Right overall", commonest, overall), labels.map(byClass)];
  const head = element("thead", {}, element("tr", {}, element("td"), heads));
  return element("table", {}, head, element("tbody", {}, body));
}

function mistakeText({ kind, label, labels, predicted }) {
  if (kind) return kind === "miss" ? `Missed “${label}”` : `False alarm of “${label}”`;
  const quoted = (names) => (names.length ? `“${names.join(", ")}”` : "nothing");
  return `${quoted(labels)} taken for ${quoted(predicted)}`;
}

async function mistakes(models, dataset) {
  let shown = models.at(-1);
  const loadPage = ({ cursor, limit }) => {
    const last = Number(cursor) + limit;
    const items = shown.mistakes.slice(Number(cursor), last);
    return { items, next: last < shown.mistakes.length ? last : null };
  };
  const toCard = (mistake) =>
    clipCard({ ...mistake, dataset }).describe({ tag: span(mistake), text: mistakeText(mistake) });
  const grid = new PagedGrid(loadPage, (mistake) => mistake, toCard, "None on this test data.");
  await grid.refresh();
  const titles = models.map(({ model, mistakes }) => counted(model, mistakes.length));
  const whose = choice({ ...titles }, String(models.length - 1), (number) => {
    shown = models[number];
    grid.restart();
  });
  return element(
    "section",
    { "aria-label": "Mistakes" },
    element("div.heading", {}, element("h2", {}, "Mistakes"), whose),
    hint("Open one to watch it, and to correct the label if the model was right."),
    grid.nodes,
  );
}
