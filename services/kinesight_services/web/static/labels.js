// The fields that give a clip its labels, and the line that says whether they are saved.

import { datasetPath, send } from "./api.js";
import { button, element, fill } from "./dom.js";

/** Calls `onLabels` when Enter is pressed in a changed field, or the focus moves on from it. */
export function labelFields(name, onLabels) {
  let shown = [];
  const typed = () => [...fields.children].map((each) => each.value.trim().normalize());
  const isChanged = () => String(typed().filter(Boolean)) !== String(shown);
  const commit = () => isChanged() && onLabels((shown = typed().filter(Boolean)));
  const field = (value) =>
    element("input", {
      value,
      list: "known-labels",
      placeholder: "No label",
      maxlength: 300,
      "aria-label": `Label of ${name}`,
      onkeydown: ({ key, isComposing }) => void (key === "Enter" && !isComposing && commit()),
      // The field stays the active one when the user only turns to another window.
      onblur: ({ target }) => document.activeElement !== target && commit(),
    });
  const fields = element("div.fields", {}, field(""));
  const another = {
    "aria-label": "Add another label",
    title: "Add another label",
    onclick: () => fields.appendChild(field("")).focus(),
  };
  const node = element("div.row", {}, fields, element("button", another, "+"));
  /** Leaves text alone that is typed and not saved yet, and then returns false. */
  node.show = (labels) => {
    if (isChanged()) return false;
    shown = labels;
    while (fields.children.length < labels.length) fields.append(field(""));
    for (const [at, input] of [...fields.children].entries()) input.value = labels[at] ?? "";
    return true;
  };
  return node;
}

/** `retry` is told whether to overwrite someone else's change. */
export function saveStatus() {
  const node = element("div.status", { role: "status" });
  return Object.assign(node, {
    saved: () => fill(node, element("span.saved", {}, "Saved")),
    failed(error, retry, ...more) {
      const conflict = error.code === "conflict";
      const again = button(conflict ? "Save mine instead" : "Try again", () => retry(conflict));
      fill(node, element("span.problem", {}, `Not saved. ${error.message}`), again, more);
    },
  });
}

export const changeRows = (dataset, changes) =>
  send("PATCH", `${datasetPath(dataset)}/clips`, { changes });

/** Saves each change to one row of a data set. */
export function labelForm({ dataset, video_id, name, start, end, subject }, onSaved) {
  // The labels last seen on the server, which refuses a change if it has others by now.
  let [seen, unsaved, saving] = [[], null, Promise.resolve()];
  const status = saveStatus();
  const fields = labelFields(name, saveInTurn);

  function saveInTurn(labels, overwrite = false) {
    unsaved = labels;
    saving = saving.then(async () => {
      try {
        const expected_labels = overwrite ? undefined : seen;
        await changeRows(dataset, [{ video_id, start, end, subject, labels, expected_labels }]);
        seen = labels;
        if (unsaved === labels) unsaved = null;
        status.saved();
        onSaved(labels);
      } catch (error) {
        status.failed(error, (mine) => saveInTurn(labels, mine));
      }
    });
  }

  return Object.assign(element("div.labels", {}, fields, status), {
    show(labels) {
      if (!unsaved && fields.show(labels)) seen = labels;
    },
    choose(label) {
      fields.show([label]);
      saveInTurn([label]);
    },
  });
}
