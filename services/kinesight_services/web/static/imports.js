// Sending a label file to a data set, and saying what was read from it.

import { announceChange, datasetPath, upload } from "./api.js";
import { element, field, hint, problem, textForm, waiting } from "./dom.js";
import { notify } from "./notices.js";
import { count } from "./text.js";

export const isLabelFile = ({ name }) => /\.(csv|tsv|json|eaf|xml|boris|xls[xm]?|ods)$/i.test(name);

export async function importLabels(file, dataset, given = {}) {
  const say = (...content) => notify(file, content);
  if (!dataset)
    return say(problem({ message: `Drop ${file.name} on the data set that it labels.` }));
  say(waiting(`Reading ${file.name}`));
  try {
    const path = `${datasetPath(dataset)}/labels`;
    const { added, kept, left_out, problems } = await upload(path, { ...given, file }, () => {});
    const notes = element(
      "details",
      {},
      element("summary", {}, "Details"),
      problems.map((p) => hint(p)),
    );
    say(
      element("p", {}, `${file.name} added ${count(added, "label")} to ${dataset}.`),
      kept > 0 && hint(`Clips that keep the other labels which they had: ${kept}.`),
      left_out > 0 && problem({ message: `Left out: ${count(left_out, "row")}.` }),
      problems.length > 0 && notes,
    );
    announceChange();
  } catch (error) {
    if (error.code === "not_found") error.message = `Drop the videos first, and then ${file.name}.`;
    const again = (more) => importLabels(file, dataset, { ...given, ...more });
    say(
      problem(error),
      error.message.includes("--frame-rate") && rateForm(again),
      error.message.includes("--names") && namesField(again),
    );
  }
}

function namesField(again) {
  const onchange = async ({ target }) => again({ names: await target.files[0].text() });
  return field("The list of actions", element("input", { type: "file", onchange }));
}

function rateForm(again) {
  const title = "Frames a second";
  const input = element("input", {
    type: "number",
    step: "any",
    placeholder: title,
    "aria-label": title,
  });
  return textForm(input, "Read it", (frame_rate) => again({ frame_rate }));
}
