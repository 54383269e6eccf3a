// A video's Labels panel: its data set, its label as a whole, and whether it is fully labelled.

import { address, datasetPath, send } from "./api.js";
import { datasetNameInput, faultOfName } from "./datasets.js";
import { button, element, field, fill, hint, options, panel, setText } from "./dom.js";
import { labelFields, saveStatus } from "./labels.js";
import { dismiss, notify, reporting } from "./notices.js";
import { count } from "./text.js";

export function labelsPanel(video, ranges, datasets) {
  // Until the video is in a data set, another name moves its new labels there.
  const isNew = !video.clips.length;
  const [name, names] = datasetNameInput(isNew ? "Add to the data set" : "Data set", datasets);
  const known = element("datalist", { id: "known-labels" });
  const wholeRanges = () => ranges.all.filter((range) => ranges.isWhole(range));
  const whole = labelFields(video.name, (labels) =>
    ranges.edit(
      wholeRanges(),
      labels.map((label) => ({ start: 0, end: video.seconds, label })),
    ),
  );
  const wholeField = element(
    "div.field",
    {},
    element("span.hint", {}, "Label of the whole video"),
    whole,
  );
  const fully = element("input", { type: "checkbox" });
  const explained = [element("span", {}, "Fully labelled"), hint("Its gaps count as background.")];
  const fullyField = element("label.check", {}, fully, explained);
  const [link, others] = [element("a"), hint()];
  const takeOut = button("Take out of the data set", reporting(confirmTakingOut));

  async function choose() {
    if (faultOfName(name.value)) return name.reportValidity();
    const [left, chosen] = [ranges.dataset, name.value.trim().normalize()];
    if (chosen === left) return;
    if (!isNew && ranges.error && !confirm("Drop the changes that are not saved?")) return show();
    const made = await ranges.load(chosen).finally(show);
    if (!isNew || !made.length) return;
    ranges.edit([], made);
    await ranges.save();
    if (left && !ranges.error) await send("DELETE", `${datasetPath(left)}/videos/${video.id}`);
  }

  async function confirmTakingOut() {
    const lost = ranges.all.length ? ` This removes ${count(ranges.all.length, "label")}.` : "";
    if (confirm(`Take ${video.name} out of ${ranges.dataset}?${lost} The video stays.`))
      await ranges.takeOut();
  }

  function show() {
    const { dataset, all, summary } = ranges;
    const labels = wholeRanges().map(({ label }) => label);
    if (document.activeElement !== name) name.value = dataset;
    whole.show(labels);
    wholeField.hidden = all.length > 0 && !labels.length;
    fullyField.hidden = !dataset || labels.some((label) => label !== summary.background);
    fully.checked = ranges.isFullyLabelled;
    takeOut.hidden = link.hidden = !ranges.isInDataset;
    link.href = address("#/dataset", { name: dataset });
    setText(link, `Open ${dataset}`);
    const elsewhere = [...new Set(video.clips.map((row) => row.dataset))].filter(
      (n) => n !== dataset,
    );
    setText(others, elsewhere.length ? `It is also in ${elsewhere.join(", ")}.` : "");
  }

  name.onchange = reporting(choose);
  fully.onchange = reporting(() => ranges.markFullyLabelled(fully.checked).finally(show));
  for (const type of ["load", "change", "save"]) ranges.addEventListener(type, show);
  ranges.addEventListener("load", () => fill(known, options(Object.keys(ranges.summary.labels))));
  const actions = element("div.heading", {}, link, takeOut);
  return panel(
    "Labels",
    field(name.ariaLabel, name),
    others,
    wholeField,
    fullyField,
    actions,
    names,
    known,
  );
}

/** Says whether the ranges are saved. A failure follows the user to the next view. */
export function savingLine(video, ranges, signal) {
  const status = saveStatus();
  const reload = reporting(() => ranges.load(ranges.dataset));
  const warn = (event) => ranges.isSaved || event.preventDefault();

  function show() {
    if (!ranges.error) status.saved();
    else if (!ranges.dataset)
      fill(status, element("span.problem", {}, `Not saved. ${ranges.error.message}`));
    else
      status.failed(
        ranges.error,
        (overwrite) => ranges.save({ overwrite }),
        button("Drop mine", reload),
      );
    followUser();
  }
  function followUser() {
    if (signal.aborted && ranges.error)
      notify(ranges, element("span.name", {}, video.name), status);
    else dismiss(ranges);
  }

  ranges.addEventListener("change", () => ranges.error || fill(status, "Saving"));
  ranges.addEventListener("save", show);
  ranges.addEventListener("load", () => {
    fill(status);
    followUser();
  });
  signal.addEventListener("abort", followUser);
  addEventListener("beforeunload", warn, { signal });
  return status;
}
