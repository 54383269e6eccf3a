// The state of the timeline editor, and what can be done to it. It sends "change" after each step.

import { addClass, classesOf, wasAdded } from "./classes.js";
import { Lanes } from "./lanes.js";
import { overlap } from "./ranges.js";
import { Subjects } from "./subjects.js";

// Classes beyond these get a lane once the video has a range of them.
const LANES_ALWAYS_SHOWN = 12;
const MOST_SUBJECT_LANES = 60;
const LONGEST_FIRST_VIEW_SECONDS = 240;
// Ranges that come from a search or a comparison are rounded to the model's time grid.
const SAME_TIME_SECONDS = 0.07;
const SHORTEST_SECONDS = 0.02;

const whose = (item) => item.subject ?? null;
const isOf = (subject) => (item) => whose(item) === subject;

export class Editor extends EventTarget {
  // A range, one of the model's segments, or a moment that a link points at.
  selected = null;
  subjects = new Subjects();
  // The subject whose ranges the classes' lanes show and are given, or null for the whole picture.
  subject = null;
  subjectLanes = [];
  subjectsWithoutRoom = 0;
  classes = [];
  // A range that a class's key has begun, and that grows with the playhead.
  open = null;
  #timeline = { segments: [] };

  constructor(video, player, ranges) {
    super();
    Object.assign(this, { video, player, ranges, lanes: new Lanes(video.seconds) });
    this.lanes.showFrom(0, LONGEST_FIRST_VIEW_SECONDS);
    ranges.addEventListener("change", () => this.#update());
    ranges.addEventListener("load", () => this.suggest(this.#timeline));
    this.lanes.onMove = () => this.subjectLanes.length > LANES_ALWAYS_SHOWN && this.#update();
    player.addEventListener("time", () => {
      this.lanes.follow(player.time);
      if (this.open) this.#showOpenRange();
    });
    this.#update();
  }

  get segments() {
    return this.subjects.segments;
  }

  /** Those of these ranges or segments that are the chosen subject's. */
  own(items) {
    return items.filter(isOf(this.subject));
  }

  isRange(item) {
    return this.ranges.all.includes(item);
  }

  isSuggested(item) {
    return this.segments.includes(item);
  }

  /** Another model's classes must not get into the data set by a slip. */
  canAccept(item) {
    return this.isSuggested(item) && this.#spelling(item.label) !== undefined;
  }

  /** Whether a class's key would label what is selected. Otherwise it begins or ends a range. */
  get keysRelabel() {
    const { start, end } = this.selected ?? {};
    const slack = SAME_TIME_SECONDS;
    return !this.open && this.player.time >= start - slack && this.player.time <= end + slack;
  }

  suggest(timeline) {
    this.#timeline = timeline;
    this.subjects.ranges = this.ranges.all;
    this.subjects.suggest(timeline);
    this.#update();
  }

  choose(subject) {
    this.subject = subject;
    this.escape();
  }

  /** The next subject, or with `step` -1 the one before. The playhead goes to where it is in view. */
  chooseNeighbour(step) {
    const names = [null, ...this.subjects.names];
    this.choose(names.at((names.indexOf(this.subject) + step) % names.length));
    this.showSubject();
  }

  showSubject() {
    if (this.subject === null || this.subjects.boxAt(this.subject, this.player.time)) return;
    const start = this.subjects.extent(this.subject)?.start ?? this.own(this.ranges.all)[0]?.start;
    this.player.seek(start + SAME_TIME_SECONDS);
  }

  addClass(label) {
    addClass(this.ranges.dataset, this.#spelling(label) ?? label);
    this.#update();
  }

  select(item) {
    this.selected = item;
    if (item && !item.isMoment) this.subject = item.subject ?? null;
    this.#update();
  }

  /** Selects the range with these times, or else just the moment. */
  pointAt({ start, end, subject }) {
    const near = (a, b) => Math.abs(a - b) <= SAME_TIME_SECONDS;
    this.subject = subject ?? null;
    const range = this.own(this.ranges.all).find((r) => near(r.start, start) && near(r.end, end));
    const seconds = Math.max(30, 4 * (end - start));
    this.lanes.showFrom((start + end - seconds) / 2, seconds);
    this.visit(range ?? { start, end, isMoment: true });
  }

  visit(item) {
    if (!item) return;
    this.player.cue(item);
    this.select(item);
  }

  /** The next item after the selected one or the playhead, or with `step` -1 the one before. */
  neighbour(all, step) {
    const items = this.own(all).length ? this.own(all) : all;
    const at = this.keysRelabel ? items.indexOf(this.selected) : -1;
    if (at >= 0) return items[at + step];
    const { time } = this.player;
    return step > 0 ? items.find((i) => i.start >= time) : items.findLast((i) => i.start < time);
  }

  /** Puts a range in place of another, of a segment or of nothing. */
  replace(old, wanted) {
    const range = this.#placed(wanted);
    const label = this.#spelling(range.label) ?? range.label;
    const isForeign = this.isSuggested(old) && range.label === old.label && !this.canAccept(old);
    const isLongEnough = range.end - range.start >= SHORTEST_SECONDS;
    if (isForeign || !isLongEnough) return this.#update();
    this.select(this.ranges.edit([old], [{ ...range, label }])[0] ?? null);
  }

  pressClass(label) {
    if (this.keysRelabel) return this.replace(this.selected, { ...this.selected, label });
    const ended = this.open && this.#placed(this.#openRange());
    this.open = ended?.label === label ? null : { label, start: this.player.time };
    if (ended && ended.end - ended.start >= SHORTEST_SECONDS) this.ranges.edit([], [ended]);
    this.select(null);
  }

  /** Drops a range that is begun, and the selection. */
  escape() {
    this.open = null;
    this.select(null);
  }

  moveEdge(edge, time) {
    this.replace(this.selected, { ...this.selected, [edge]: time });
  }

  /** The selected range if the playhead is well inside it, or else any that it is inside. */
  get splittable() {
    const { time } = this.player;
    const holds = (r) => r.start + SHORTEST_SECONDS < time && time < r.end - SHORTEST_SECONDS;
    const held = this.own(this.ranges.all).filter(holds);
    return held.includes(this.selected) ? this.selected : held.at(-1);
  }

  split() {
    const [range, { time }] = [this.splittable, this.player];
    const halves = [
      { ...range, end: time },
      { ...range, start: time },
    ];
    this.select(this.ranges.edit([range], halves.map(this.#placed))[1]);
  }

  remove() {
    this.ranges.edit([this.selected], []);
  }

  /** Goes on to the next segment, so that a run of them takes one key each. */
  accept() {
    const next = this.own(this.openSegments).find(({ start }) => start > this.selected.start);
    this.replace(this.selected, this.selected);
    this.visit(next);
  }

  /** The model's segments that are mostly on time that has no label yet. */
  get openSegments() {
    const labelled = this.ranges.all.filter((range) => range.label !== null);
    const isTaken = (segment) => (range) =>
      isOf(segment.subject)(range) && overlap(range, segment) > 0.1 * (segment.end - segment.start);
    return this.segments.filter((segment) => !labelled.some(isTaken(segment)));
  }

  acceptAll() {
    const known = this.openSegments.filter((segment) => this.#spelling(segment.label));
    const spelt = known.map((segment) => ({ ...segment, label: this.#spelling(segment.label) }));
    if (spelt.length) this.ranges.edit([], spelt.map(this.#placed));
  }

  #placed = (range) => {
    const subject = range.subject === undefined ? this.subject : range.subject;
    return this.subjects.placed({ ...range, subject });
  };

  #spelling(label) {
    return this.classes.find((each) => each.label.toLowerCase() === label?.toLowerCase())?.label;
  }

  #openRange() {
    const times = [this.open.start, this.player.time];
    return { label: this.open.label, start: Math.min(...times), end: Math.max(...times) };
  }

  #showOpenRange() {
    if (this.lanes.draft?.isDragged) return;
    this.lanes.draft = this.open && { range: this.#openRange() };
    this.lanes.repaint();
  }

  /** With many subjects, only those who appear in the seconds on show have lanes. */
  #subjectLanesOnShow() {
    const shown = { start: this.lanes.start, end: this.lanes.start + this.lanes.seconds };
    const isKept = ({ subject, isChosen }) =>
      subject === null || isChosen || this.subjectLanes.length <= LANES_ALWAYS_SHOWN;
    const appears = ({ extent, ranges, labelled }) =>
      [extent ?? [], ranges, labelled].flat().some((each) => overlap(each, shown) > 0);
    const lanes = this.subjectLanes.filter((lane) => isKept(lane) || appears(lane));
    const kept = lanes.filter((lane, number) => number <= MOST_SUBJECT_LANES || isKept(lane));
    this.subjectsWithoutRoom = lanes.length - kept.length;
    return kept;
  }

  #update() {
    const { all, dataset, summary } = this.ranges;
    const byLabel = Map.groupBy(all, (range) => range.label);
    this.subjects.ranges = all;
    const { names } = this.subjects;
    if (!names.includes(this.subject)) this.subject = null;
    const [segments, labelled] = [this.segments, all].map((items) => Map.groupBy(items, whose));
    this.subjectLanes = (names.length ? [null, ...names] : []).map((subject) => ({
      subject,
      isModel: true,
      isSubject: true,
      isChosen: subject === this.subject,
      extent: this.subjects.extent(subject),
      ranges: segments.get(subject) ?? [],
      labelled: labelled.get(subject) ?? [],
    }));
    const labels = [...Object.keys(summary.labels), ...byLabel.keys()];
    labels.sort((a, b) => (a === summary.background) - (b === summary.background));
    this.classes = classesOf(
      dataset,
      labels.filter((label) => label !== null),
    );
    // A class stays in place for this visit when its last range is deleted.
    for (const label of byLabel.keys()) if (label !== null) addClass(dataset, label);
    const isShown = ({ label }, number) => number < LANES_ALWAYS_SHOWN || wasAdded(dataset, label);
    const lanes = [
      ...this.classes.filter(isShown),
      ...(byLabel.has(null) ? [{ label: null }] : []),
    ];
    const { selected } = this;
    if (!selected?.isMoment && !this.isRange(selected) && !this.isSuggested(selected))
      this.selected = null;
    Object.assign(this.lanes, {
      selected: this.selected,
      colours: new Map(this.classes.map(({ label, colour }) => [label, colour])),
      lanes: [
        { isModel: true, ranges: this.own(this.segments) },
        ...lanes.map((lane) => ({
          ...lane,
          isModel: false,
          ranges: this.own(byLabel.get(lane.label) ?? []),
        })),
        ...this.#subjectLanesOnShow(),
      ],
    });
    this.#showOpenRange();
    this.dispatchEvent(new Event("change"));
  }
}
