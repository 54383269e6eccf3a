// A data set's classes: their order, keys and colours, and renaming or merging them.

import { announceChange, datasetPath, send } from "./api.js";
import { element, field, fill, options } from "./dom.js";
import { notifyBriefly, reporting } from "./notices.js";

// The other letters are the editor's commands.
const KEYS = [..."1234567890qwetyudfghzxcvbm"];
// By data set, the classes that were used on this page. They may have no range.
const added = new Map();

const remembered = (dataset) => JSON.parse(localStorage.getItem(`classes/${dataset}`) ?? "[]");
const remember = (dataset, names) =>
  localStorage.setItem(`classes/${dataset}`, JSON.stringify(names));

/** This browser remembers the order, so that a new class takes no key from another. */
export function classesOf(dataset, labels) {
  const present = new Set([...labels, ...(added.get(dataset) ?? [])]);
  const names = [...new Set([...remembered(dataset).filter((n) => present.has(n)), ...present])];
  remember(dataset, names);
  // The golden angle keeps any number of hues apart.
  const colour = (number) => `oklch(74% 0.13 ${180 + 137.5 * number})`;
  return names.map((label, number) => ({ label, key: KEYS[number], colour: colour(number) }));
}

export function addClass(dataset, label) {
  if (!wasAdded(dataset, label)) added.set(dataset, [...(added.get(dataset) ?? []), label]);
}

export const wasAdded = (dataset, label) => added.get(dataset)?.includes(label);

/** Its `show` takes the classes that the data set has. */
export function renameForm(dataset, onRenamed) {
  let known = [];
  const old = element("select");
  const input = element("input", { list: "known-labels", maxlength: 300, required: true });
  const onsubmit = reporting(async (event) => {
    event.preventDefault();
    const [from, to] = [old.value, input.value.trim().normalize()];
    const merges = known.includes(to);
    if (!to || to === from) return;
    if (merges && !confirm(`Merge “${from}” into “${to}”? This cannot be undone.`)) return;
    await send("PATCH", `${datasetPath(dataset)}/classes`, { old: from, new: to });
    remember(
      dataset,
      remembered(dataset).map((name) => (name === from && !merges ? to : name)),
    );
    added.set(
      dataset,
      added.get(dataset)?.filter((name) => name !== from),
    );
    input.value = "";
    notifyBriefly("classes", `“${from}” is now “${to}”.`);
    onRenamed(from, to);
    announceChange();
  });
  const fields = [field("Class", old), field("New name, or the class to merge it into", input)];
  const form = element("form.row.wrap", { onsubmit }, fields, element("button", {}, "Rename"));
  const node = element("details", {}, element("summary", {}, "Rename or merge a class"), form);
  node.show = (classes) => {
    if (String(classes) !== String(known)) fill(old, options((known = classes)));
    node.hidden = !classes.length;
  };
  return node;
}
