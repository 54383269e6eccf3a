// The list of data sets, and the field that names one.

import { address, allPages } from "./api.js";
import { chip, counted, element, fill, hint, options, setText, textForm } from "./dom.js";
import { KeyedList } from "./lists.js";
import { count, joined } from "./text.js";

const LABELS_IN_A_SUMMARY = 8;

const link = (name, filter) => address("#/dataset", { name, ...filter });

/** Why the server would refuse this name, or else nothing. */
export function faultOfName(text = "") {
  const name = text.trim();
  if (!name) return "A data set needs a name.";
  if (name.includes("/")) return "A data set's name cannot have a slash in it.";
  if (/^\.\.?$/.test(name)) return "A data set's name cannot be just dots.";
  if (name.length > 300) return "A data set's name can have 300 characters at most.";
  return /(?! )[\p{C}\p{Z}]/u.test(name) ? "A data set's name must be printable text." : "";
}

/** An input that refuses a wrong name as it is typed, and the list of names that it offers. */
export function datasetNameInput(title, datasets) {
  const input = element("input", {
    "aria-label": title,
    placeholder: title,
    list: "known-datasets",
    required: true,
    oninput: () => {
      input.setCustomValidity(faultOfName(input.value));
      if (input.value.includes("/")) input.reportValidity();
    },
  });
  const names = options(datasets.map(({ name }) => name));
  return [input, element("datalist", { id: "known-datasets" }, names)];
}

function tile({ name }) {
  const [facts, chips] = [hint(), element("div.chips")];
  const labels = new KeyedList(chips, ([label]) => label, labelChip);
  const title = element("h2", {}, element("a", { href: link(name) }, name));

  function labelChip([label]) {
    const node = chip("", { href: link(name, { label }) });
    node.update = ([, clips]) => fill(node, counted(label, clips));
    return node;
  }

  function update(dataset) {
    const largest = Object.entries(dataset.labels).sort((a, b) => b[1] - a[1]);
    const sizes = [count(dataset.clips, "clip"), count(largest.length, "class")];
    setText(facts, joined(...sizes, `${dataset.unlabelled} unlabelled`));
    labels.show(largest.slice(0, LABELS_IN_A_SUMMARY));
  }

  return Object.assign(element("li.panel", {}, title, facts, chips), { update });
}

export async function datasetsView(_, view) {
  const tiles = new KeyedList(element("ul.tiles"), ({ name }) => name, tile);
  const none = hint("None yet. Name one here, and then drop your videos into it.");
  view.refresh = async () => {
    tiles.show(await allPages("datasets", view.signal));
    none.hidden = tiles.items.length > 0;
  };
  await view.refresh();
  const [name] = datasetNameInput("Name of a new data set", []);
  const start = textForm(name, "New data set", (text) => (location.hash = link(text)));
  return [element("div.heading", {}, element("h1", {}, "Data sets"), start), tiles.node, none];
}
