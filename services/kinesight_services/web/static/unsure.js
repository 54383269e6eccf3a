// The clips and moments of a data set whose labels would teach its model most.

import { datasetPath, json, orElse } from "./api.js";
import { clipCard } from "./cards.js";
import { chip, element, fillWhenReady, hint, scoreBar } from "./dom.js";
import { labelForm } from "./labels.js";

const CLASSES_OFFERED = 8;

export function leastSure(node, dataset, view, onSaved) {
  fillWhenReady(node, "Scoring what is unlabelled", async (say) => {
    const ask = () => json(`${datasetPath(dataset)}/unsure`, {}, view);
    let answer = await ask().catch(orElse({ complete: true, items: [] }));
    while (!answer.complete) {
      say(`Scoring: ${answer.scored} of ${answer.unlabelled}`);
      answer = await ask();
    }
    const cards = answer.items.map((row) => card(row, answer.classes, onSaved));
    return [hint(explanation(answer)), element("ul.grid", {}, cards)];
  });
}

function explanation({ model, items, unlabelled, scored }) {
  if (!unlabelled) return "Everything has a label.";
  if (!model)
    return (
      "This data set has no model yet, so nothing is ranked. " +
      `Label ${items.length ? "some of these" : "some ranges"}, and then press Train.`
    );
  const rest = unlabelled > scored ? ` Left out as unreadable: ${unlabelled - scored}.` : "";
  return `The model is least sure of these, so their labels will teach it most.${rest}`;
}

/** The model's guesses, and the data set's other classes, each of which is one click. */
function card(row, classes, onSaved) {
  const form = labelForm(row, () => onSaved().catch(() => {}));
  const guess = ({ label, score }) => scoreBar(label, score, () => form.choose(label));
  const others = classes.filter((label) => !row.predictions.some((each) => each.label === label));
  const other = (label) => chip(label, { onclick: () => form.choose(label) });
  const chips = element("div.chips", {}, others.slice(0, CLASSES_OFFERED).map(other));
  form.prepend(...row.predictions.map(guess), chips);
  return clipCard(row, form).describe({});
}
