// The models: what each was trained on, its test figures, and which is live.

import { address, allPages, announceChange, send } from "./api.js";
import { button, element, hint, scoreBar } from "./dom.js";
import { KeyedList } from "./lists.js";
import { notifyBriefly, reporting } from "./notices.js";
import { count, joined, length, percent, when } from "./text.js";

const CLASSES_SHOWN = 12;
const FIGURES = { probe: "Linear probe", rgb_only: "RGB only (served)", exact: "With teachers" };

const modelPath = (version) => `models/${encodeURIComponent(version)}`;

export function makeLiveButton(version, text = "Make live") {
  async function activate() {
    await send("POST", `${modelPath(version)}/activate`);
    notifyBriefly("live", `Model ${version} is live.`);
    announceChange();
  }
  return button(text, reporting(activate));
}

/** One sentence with the figure of the model's job, beside that of doing nothing. */
export function headline({ metrics }) {
  const figures = metrics?.timeline ?? metrics?.test?.rgb_only;
  if (!figures) return "";
  const right = metrics.timeline
    ? `${percent(figures.frame_accuracy)} of the test time`
    : `${percent(figures.accuracy)} of ${count(figures.clips, "test clip")}`;
  const commonest = percent(figures.majority_accuracy);
  return `It is right on ${right}, and the commonest answer on ${commonest}.`;
}

/** The model to compare one with: the live one, or else the one before it from its data set. */
export function rivalOf(model, models) {
  const isComparable = ({ metrics, dataset }) => metrics && (!dataset || dataset === model.dataset);
  const older = models.slice(models.indexOf(model) + 1);
  return (
    models.find((each) => each.live && each !== model && isComparable(each)) ??
    older.find(({ dataset }) => dataset && dataset === model.dataset)
  );
}

export async function modelsView(_, view) {
  const tiles = new KeyedList(element("ul.tiles"), (model) => model.version, tile);
  const none = hint("There is no trained model yet. Open a data set, and press Train.");
  view.refresh = async () => {
    const models = await allPages("models", view.signal);
    tiles.show(models.map((model) => ({ ...model, rival: rivalOf(model, models) })));
    none.hidden = models.some((model) => model.metrics);
  };
  await view.refresh();
  return [element("h1", {}, "Models"), none, tiles.node];
}

function tile({ version, published, classes, dataset, metrics, has_report: hasReport }) {
  const more = classes.length > CLASSES_SHOWN ? ", …" : "";
  const source =
    dataset && element("a", { href: address("#/dataset", { name: dataset }) }, dataset);
  const [badge, compare] = [element("span.live", {}, "Live"), element("a.button")];
  const activate = makeLiveButton(version);
  const report = { href: `v1/${modelPath(version)}/report`, target: "_blank" };
  const node = element(
    "li.panel",
    { "aria-label": `Model ${version}` },
    element("h2", {}, version, badge),
    hint(source, source && " · ", joined(count(classes.length, "class"), when(published))),
    element("p", {}, classes.slice(0, CLASSES_SHOWN).join(", ") + more),
    sizes(metrics ?? {}),
    metrics?.timeline ? timelineFigures(metrics.timeline) : clipFigures(metrics?.test ?? {}),
    element(
      "div.row.wrap",
      {},
      activate,
      compare,
      hasReport && element("a.button", report, "Open the report"),
    ),
  );
  node.update = ({ live, previous, rival }) => {
    if (live && document.activeElement === activate) compare.focus();
    [badge.hidden, activate.hidden, compare.hidden] = [!live, live, !metrics];
    activate.textContent = previous ? "Go back to this one" : "Make live";
    compare.textContent = rival ? "Compare" : "See its mistakes";
    compare.href = address("#/compare", { dataset, a: rival?.version, b: version });
  };
  return node;
}

function sizes({ clips, timeline }) {
  if (!clips) return null;
  const trained = timeline
    ? `${count(clips.labelled, "range")} and gaps`
    : count(clips.labelled, "clip");
  const tested = timeline
    ? `${length(timeline.hours)} of ${count(timeline.videos, "recording")}`
    : count(clips.test, "clip");
  return hint(`Trained on ${trained}, tested on ${tested}.`);
}

function timelineFigures({ frame_accuracy, segment_f1, majority_accuracy }) {
  return element(
    "ul.scores",
    {},
    scoreBar("Time labelled right", frame_accuracy),
    scoreBar("Commonest answer", majority_accuracy),
    segment_f1 != null && scoreBar("Segment F1", segment_f1),
  );
}

function clipFigures(test) {
  const measure =
    test.rgb_only?.mean_average_precision === undefined ? "accuracy" : "mean_average_precision";
  const known = Object.keys(FIGURES).filter((name) => test[name]?.[measure] != null);
  if (!known.length) return null;
  const clips = count(test[known[0]].clips, "test clip");
  const commonest = measure === "accuracy" ? test.rgb_only?.majority_accuracy : undefined;
  return [
    hint(`${measure === "accuracy" ? "Accuracy" : "Mean average precision"} on ${clips}`),
    element(
      "ul.scores",
      {},
      known.map((name) => scoreBar(FIGURES[name], test[name][measure])),
      commonest !== undefined && scoreBar("Commonest answer", commonest),
    ),
  ];
}
