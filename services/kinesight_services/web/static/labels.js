// The form that gives a clip its labels.

import { json } from "./api.js";
import { element, fill, scoreBar } from "./dom.js";

export function suggestions(labels) {
  const options = [...new Set(labels)].map((value) => element("option", { value }));
  return element("datalist", { id: "known-labels" }, options);
}

/** Saves each change to a row of a data set. The row's `predictions` are offered as buttons. */
export function labelForm(row, { onSaved, dataset = () => row.dataset } = {}) {
  const status = element("span.status", { role: "status" });
  const field = (value) =>
    element("input", {
      value,
      list: "known-labels",
      placeholder: "No label",
      maxlength: 300,
      "aria-label": `Label of ${row.name}`,
      oninput: () => fill(status, "Enter saves it"),
      onchange: () => saveInTurn(),
    });
  const fields = element("div.fields", {}, (row.labels.length ? row.labels : [""]).map(field));

  // The labels that this form last saw in each data set. The server refuses if they have changed.
  const seen = new Map([[dataset(), row.labels]]);
  let saving = Promise.resolve();
  function saveInTurn({ overwrite = false } = {}) {
    saving = saving.then(() => save(overwrite));
  }

  async function save(overwrite) {
    const labels = [...fields.children].map((input) => input.value.trim()).filter(Boolean);
    const body = { dataset: dataset(), start: row.start, end: row.end, labels };
    if (!overwrite) body.expected_labels = seen.get(body.dataset) ?? [];
    try {
      const saved = await json(`videos/${row.video_id}/labels`, {}, { method: "PUT", body });
      seen.set(body.dataset, saved.labels);
      fill(status, element("span.saved", {}, "Saved"));
      onSaved?.();
    } catch (error) {
      const conflict = error.code === "conflict";
      const onclick = () => saveInTurn({ overwrite: conflict });
      const again = element("button", { onclick }, conflict ? "Save mine instead" : "Try again");
      fill(status, element("span.problem", {}, `Not saved. ${error.message} `), again);
    }
  }

  const guess = ({ label, score }) =>
    scoreBar(label, score, () => {
      fields.firstChild.value = label;
      saveInTurn();
    });
  const another = {
    "aria-label": "Add another label",
    title: "Add another label",
    onclick: () => fields.appendChild(field("")).focus(),
  };
  return element(
    "div.labels",
    {},
    row.predictions?.map(guess),
    element("div.row", {}, fields, element("button", another, "+")),
    status,
  );
}
