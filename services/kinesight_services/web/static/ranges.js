// One video's labelled ranges in one data set. Edits show at once, can be undone, and are saved
// in the background as the difference from what the server has.

import { announceChange, datasetPath, json, orElse, send } from "./api.js";
import { changeRows } from "./labels.js";

// A request can have a megabyte, which leaves room for a last change with many boxes.
const CHARACTERS_AT_ONCE = 300_000;
const UNDO_STEPS = 500;

const byTime = (a, b) => a.start - b.start || a.end - b.end;
export const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);

/** Sends "load" for another data set, "change" for an edit, and "save" as saving ends or fails. */
export class Ranges extends EventTarget {
  // Each is { start, end, label }, with a null label for an unlabelled one. None is ever changed.
  // One that belongs to a `subject` also has that subject's `boxes`.
  all = [];
  dataset = "";
  summary = { labels: {} };
  isFullyLabelled = false;
  error = null;
  #video;
  #saved = new Map();
  #undone = [];
  #done = [];
  // A request that failed may still have arrived, so it is sent again before any later change.
  #unconfirmed = null;
  #saving = Promise.resolve();

  constructor(video) {
    super();
    this.#video = video;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  get isInDataset() {
    return this.#saved.size > 0;
  }

  get isSaved() {
    return !this.#changes(this.#rows()).length;
  }

  isWhole({ start, end, subject }) {
    return !subject && start === 0 && end === this.#video.seconds;
  }

  /** Drops whatever is not saved, and resolves to the ranges that it replaces. `clips` spares
   * reading the video's rows again. */
  async load(dataset, clips) {
    await this.#saving;
    const [before, none] = [this.all, { labels: {} }];
    const summary = dataset ? json(`${datasetPath(dataset)}/summary`).catch(orElse(none)) : none;
    const answers = await Promise.all([
      summary,
      clips ? { clips } : json(`videos/${this.#video.id}`),
    ]);
    // An edit that was made meanwhile may be missing from the answer.
    if (this.all !== before) return this.load(dataset);
    this.summary = answers[0];
    const rows = answers[1].clips
      .filter((row) => row.dataset === dataset)
      .map((row) => ({ ...row, start: row.start ?? 0, end: row.end ?? this.#video.seconds }));
    const whole = rows.find((row) => this.isWhole(row));
    const { background } = this.summary;
    this.isFullyLabelled =
      Boolean(background && rows.length) && (!whole || String(whole.labels) === background);
    const labelsOf = (row) => (row.labels.length || row === whole ? row.labels : [null]);
    this.all = rows
      .flatMap((row) => labelsOf(row).map((label) => ({ ...placeAndSide(row), label })))
      .sort(byTime);
    this.#saved = new Map(rows.map((row) => [keyOf(row), row]));
    [this.#done, this.#undone, this.#unconfirmed, this.error] = [[], [], null, null];
    this.dataset = dataset;
    this.dispatchEvent(new Event("load"));
    return before;
  }

  /** One step of undo. Returns the added ranges, with their times as they are kept. */
  edit(removed, added) {
    const gone = new Set(removed);
    const { split, group } = this.#saved.values().next().value ?? {};
    const fresh = added
      .map((range) => ({ split, group, ...placeAndSide(range), label: range.label }))
      .map((range) => ({ ...range, start: this.#kept(range.start), end: this.#kept(range.end) }))
      .filter((range) => range.end > range.start);
    // Two labels on the same seconds would make the whole data set one of several labels a clip.
    const taken = new Set(this.summary.task === "multi" ? [] : fresh.map(keyOf));
    // A recording that was all background now has an action.
    const isOutdated = (range) => this.isFullyLabelled && fresh.length && this.isWhole(range);
    const stays = (range) => !gone.has(range) && !taken.has(keyOf(range)) && !isOutdated(range);
    this.#done = [...this.#done.slice(-UNDO_STEPS), this.all];
    this.#undone = [];
    this.#become([...this.all.filter(stays), ...fresh].sort(byTime));
    return fresh;
  }

  undo() {
    this.#undone.push(this.all);
    this.#become(this.#done.pop());
  }

  redo() {
    this.#done.push(this.all);
    this.#become(this.#undone.pop());
  }

  /** Resolves when all is saved, or `error` says why not. */
  save({ overwrite = false } = {}) {
    return (this.#saving = this.#saving.then(() => this.#save(overwrite)));
  }

  markFullyLabelled(fully) {
    return this.#onServer("PUT", { fully_labelled: fully });
  }

  takeOut() {
    return this.#onServer("DELETE");
  }

  async #onServer(method, body) {
    if (this.#done.length || this.#undone.length) await this.save();
    if (this.error) throw this.error;
    await send(method, `${datasetPath(this.dataset)}/videos/${this.#video.id}`, body);
    await this.load(this.dataset);
  }

  #kept(seconds) {
    return seconds > this.#video.seconds - 0.002 ? this.#video.seconds : milliseconds(seconds);
  }

  #become(ranges) {
    this.all = ranges;
    // Neither an emptied recording nor a clip that is cut down may turn into background unasked.
    const isClip = (range) => this.isWhole(range) && range.label !== this.summary.background;
    this.isFullyLabelled &&= ranges.length > 0 && !ranges.some(isClip);
    this.dispatchEvent(new Event("change"));
    this.save();
  }

  /** An unlabelled row for the whole video is what tells training that it is partly labelled. */
  #rows() {
    const rows = new Map();
    for (const range of this.all) {
      const key = keyOf(range);
      if (!rows.has(key)) rows.set(key, { ...placeAndSide(range), labels: [] });
      const { labels } = rows.get(key);
      if (range.label !== null && !labels.includes(range.label)) labels.push(range.label);
    }
    const { split, group } = this.#saved.values().next().value ?? {};
    const whole = { start: 0, end: this.#video.seconds, split, group, labels: [] };
    const isEdited = this.#done.length || this.#undone.length;
    const isMarked =
      (isEdited && !this.isFullyLabelled) || this.#saved.get(keyOf(whole))?.labels.length === 0;
    if (isMarked && !rows.has(keyOf(whole))) rows.set(keyOf(whole), whole);
    return rows;
  }

  /** Removals come last, so that a save that is cut short loses no range. */
  #changes(rows) {
    const changes = [];
    const change = ({ start, end, subject }, known, fields) => {
      const expected_labels = known?.labels ?? [];
      changes.push({
        video_id: this.#video.id,
        start: start || null,
        end,
        subject,
        expected_labels,
        ...fields,
      });
    };
    for (const [key, row] of rows) {
      const [known, { labels, split, group, boxes }] = [this.#saved.get(key), row];
      if (!known) change(row, known, { labels, split, group, boxes });
      else if (known.boxes !== boxes) change(known, known, { labels, boxes });
      else if (String(known.labels) !== String(labels)) change(known, known, { labels });
    }
    for (const [key, row] of this.#saved) if (!rows.has(key)) change(row, row, { remove: true });
    return changes;
  }

  async #save(overwrite) {
    try {
      if (!this.dataset) throw new Error("Name a data set for these labels.");
      for (;;) {
        const rows = this.#unconfirmed ?? this.#rows();
        let changes = this.#changes(rows);
        if (!changes.length) break;
        if (overwrite) changes = changes.map((each) => ({ ...each, expected_labels: null }));
        this.#unconfirmed = rows;
        for (const batch of batches(changes)) await changeRows(this.dataset, batch);
        [this.#saved, this.#unconfirmed] = [rows, null];
        announceChange();
      }
      this.error = null;
    } catch (error) {
      this.error = error;
    }
    this.dispatchEvent(new Event("save"));
  }
}

const milliseconds = (seconds) => Math.max(0, Math.round(1000 * seconds) / 1000);
const keyOf = ({ start, end, subject }) =>
  `${milliseconds(start)} ${milliseconds(end)} ${subject ?? ""}`;

function* batches(changes) {
  let [batch, size] = [[], 0];
  for (const change of changes) {
    batch.push(change);
    size += JSON.stringify(change).length;
    if (size < CHARACTERS_AT_ONCE) continue;
    yield batch;
    [batch, size] = [[], 0];
  }
  if (batch.length) yield batch;
}

function placeAndSide({ start, end, split, group, subject, boxes }) {
  const side = { ...(split && { split }), ...(group && { group }) };
  return { start, end, ...side, ...(subject && { subject, boxes }) };
}
