// The Train button of a data set, the progress of its job, and what to do with the new model.

import { address, allPages, datasetPath, isUnderWay, send, untilEnded } from "./api.js";
import { element, fill, hint, problem, setText } from "./dom.js";
import { headline, makeLiveButton, rivalOf } from "./models.js";
import { reporting } from "./notices.js";
import { joined, percent } from "./text.js";

/** What a job that is under way is doing, or waiting for. */
export function progressText({ status, stage, progress, error }) {
  if (status === "running") return joined(stage ?? "Starting", percent(progress));
  return error?.message ?? "Waiting for the trainer";
}

/** Its `show` takes the data set's summary. */
export function trainingPanel(dataset, view) {
  let job;
  const action = element("button.primary", { onclick: reporting(startOrCancel) }, "Train");
  const bar = element("progress", { "aria-label": "Training", hidden: true });
  const status = element("div.outcome", { role: "status" });
  const node = element("section.panel.training", { "aria-label": "Training" }, action, status, bar);

  async function startOrCancel() {
    const asked = isUnderWay(job)
      ? send("DELETE", `jobs/${job.id}`)
      : send("POST", `${datasetPath(dataset)}/trainings`);
    follow(await (await asked).json());
  }

  async function follow(started) {
    const mine = (follow.latest = Symbol());
    const showIfLatest = (now) => mine === follow.latest && showJob(now);
    try {
      await showIfLatest(await untilEnded(started, view.signal, showIfLatest));
    } catch (error) {
      showIfLatest({ status: "failed", error });
    }
  }

  async function showJob(now) {
    job = now;
    setText(action, isUnderWay(job) ? "Cancel" : "Train");
    action.classList.toggle("primary", !isUnderWay(job));
    bar.hidden = !isUnderWay(job);
    bar.value = job?.progress ?? 0;
    if (!job) fill(status, hint("Label at least two classes, and then train a model on them."));
    else if (isUnderWay(job)) setText(status, progressText(job));
    else if (job.status === "failed") fill(status, problem(job.error));
    else if (job.status === "cancelled") fill(status, hint("The training was cancelled."));
    else await showModel(job.result);
  }

  async function showModel({ version, notes }) {
    const models = await allPages("models", view.signal);
    const model = models.find((each) => each.version === version);
    const rival = model && rivalOf(model, models);
    const shown = JSON.stringify([job.id, model?.live, rival?.version]);
    if (status.firstChild?.shown === shown || job.result?.version !== version) return;
    if (!model) return fill(status, hint("The last model has been removed from the store."));
    const href = address("#/compare", { dataset, a: rival?.version, b: version });
    const remarks = notes.filter((note) => !note.includes(version)).map((note) => hint(note));
    const title = `Model ${version} is ${model.live ? "live" : "ready"}. `;
    fill(
      status,
      Object.assign(element("p", {}, element("strong", {}, title), headline(model)), { shown }),
      element("a.button", { href }, rival ? "Compare" : "See its mistakes"),
      !model.live && makeLiveButton(version),
      remarks.length > 0 && element("details", {}, element("summary", {}, "Notes"), remarks),
    );
  }

  return {
    node,
    show(summary) {
      node.hidden = !summary.clips;
      if (!isUnderWay(job)) follow(summary.training);
    },
  };
}
