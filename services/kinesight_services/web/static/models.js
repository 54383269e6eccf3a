// The models, their test figures and their reports.

import { allPages } from "./api.js";
import { count, element, hint, scoreBar } from "./dom.js";

const CLASSES_SHOWN = 12;
const FIGURES = { probe: "Linear probe", rgb_only: "RGB only (served)", exact: "With teachers" };

export async function modelsView(_, signal) {
  const models = await allPages("models", signal);
  return [
    element("h1", {}, "Models"),
    hint("“kinesight train NAME” adds a model, and “kinesight models” chooses the live one."),
    element("ul.tiles", {}, models.map(tile)),
  ];
}

function tile({ version, live, published, classes, metrics, has_report: hasReport }) {
  const when =
    published &&
    new Date(published).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const more = classes.length > CLASSES_SHOWN ? ", …" : "";
  const report = `v1/models/${encodeURIComponent(version)}/report`;
  return element(
    "li.panel",
    {},
    element("h2", {}, version, live && element("span.live", {}, "Live")),
    hint([count(classes.length, "class"), when].filter(Boolean).join(" · ")),
    element("p", {}, classes.slice(0, CLASSES_SHOWN).join(", ") + more),
    figures(metrics?.test ?? {}),
    hasReport && element("a.button", { href: report, target: "_blank" }, "Open the report"),
  );
}

function figures(test) {
  const measure =
    test.rgb_only?.mean_average_precision === undefined ? "accuracy" : "mean_average_precision";
  const known = Object.keys(FIGURES).filter((name) => test[name]?.[measure] != null);
  if (!known.length) return null;
  const clips = count(test[known[0]].clips, "test clip");
  const commonest = measure === "accuracy" ? test.rgb_only?.majority_accuracy : undefined;
  return [
    hint(
      `${measure === "accuracy" ? "Accuracy" : "Mean average precision"} on ${clips}`,
    ),
    element(
      "ul.scores",
      {},
      known.map((name) => scoreBar(FIGURES[name], test[name][measure])),
      commonest !== undefined && scoreBar("Commonest answer", commonest),
    ),
  ];
}
