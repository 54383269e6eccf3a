// The form that gives a clip its labels.

import { request } from "./api.js";
import { chip, element, fill, percent } from "./dom.js";

export function suggestions(labels) {
  const options = [...new Set(labels)].map((value) => element("option", { value }));
  return element("datalist", { id: "known-labels" }, options);
}

/** `row` is a row of a data set. Its `predictions`, if it has any, are offered as buttons. */
export function labelForm(row, { onSaved, dataset = () => row.dataset } = {}) {
  const status = element("span.status", { role: "status" });
  const field = (value) =>
    element("input", {
      value,
      list: "known-labels",
      placeholder: "No label",
      maxlength: 300,
      "aria-label": `Label of ${row.name}`,
      oninput: () => fill(status, "Not saved yet"),
    });
  const fields = element("div.fields", {}, (row.labels.length ? row.labels : [""]).map(field));

  async function save(event) {
    event?.preventDefault();
    const labels = [...fields.children].map((input) => input.value.trim()).filter(Boolean);
    const body = { dataset: dataset(), start: row.start, end: row.end, labels };
    try {
      await request(`videos/${row.video_id}/labels`, {}, { method: "PUT", body });
      fill(status, element("span.saved", {}, "Saved"));
      onSaved?.();
    } catch (error) {
      fill(status, element("span.problem", {}, error.message));
    }
  }

  const guess = ({ label, score }) =>
    chip(`${label} ${percent(score)}`, {
      type: "button",
      onclick: () => {
        fields.firstChild.value = label;
        save();
      },
    });
  const another = {
    type: "button",
    "aria-label": "Add another label",
    title: "Add another label",
    onclick: () => fields.appendChild(field("")).focus(),
  };
  return element(
    "form.labels",
    { onsubmit: save },
    row.predictions && element("div.chips", {}, row.predictions.map(guess)),
    element("div.row", {}, fields, element("button", {}, "Save"), element("button", another, "+")),
    status,
  );
}
