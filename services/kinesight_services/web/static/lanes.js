// Paints the timeline: an overview, a time axis, and a lane for the model, for each class and for
// each subject. It is one canvas, as thousands of elements could not be zoomed smoothly.

import { element } from "./dom.js";
import { clock } from "./text.js";

// In pixels. editor.css has the same heights for the names beside the lanes.
const OVERVIEW = 12;
const AXIS = 24;
const LANE = 28;
const STRIP = 5;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const LEAST_TICK_GAP = 70;
const SHORTEST_VIEW_SECONDS = 1;
const NEUTRAL = "#9aa7b0";

export class Lanes {
  canvas = element("canvas", { role: "img", "aria-label": "Ranges on a time axis" });
  #playhead = element("div.playhead");
  node = element("div.tracks", {}, this.canvas, this.#playhead);
  // The seconds on show.
  start = 0;
  // Each is { label, ranges }. The model's lane has `isModel`, and ranges of any label.
  // So has a subject's, which also has its `labelled` ranges and the `extent` of its time in view.
  lanes = [];
  colours = new Map();
  selected = null;
  // What is being drawn or dragged, as { range, instead }. It is not among the ranges yet.
  draft = null;
  // It is called when other seconds are on show.
  onMove;
  #total;
  #time = 0;
  #width = 1;
  #frameRequest;

  constructor(seconds) {
    this.seconds = this.#total = seconds;
    new ResizeObserver(([{ contentRect }]) => {
      this.#width = contentRect.width || 1;
      this.repaint();
    }).observe(this.node);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.repaint();
  }

  get pixelsPerSecond() {
    return this.#width / this.seconds;
  }

  /** What lies under a pointer: "overview", "axis" or a lane, and the time there. */
  at({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const [share, y] = [(clientX - box.left) / box.width, clientY - box.top];
    const lane = this.lanes[Math.floor((y - OVERVIEW - AXIS) / LANE)];
    const time = Math.max(0, Math.min(this.#total, this.start + share * this.seconds));
    return { part: lane ? "lane" : y < OVERVIEW ? "overview" : "axis", lane, time, share };
  }

  showFrom(start, seconds = this.seconds) {
    this.seconds = Math.min(this.#total, Math.max(SHORTEST_VIEW_SECONDS, seconds));
    this.start = Math.max(0, Math.min(start, this.#total - this.seconds));
    this.onMove?.();
    this.repaint();
  }

  /** Keeps the time `around` where it is. */
  zoom(factor, around = this.#isOnShow(this.#time) ? this.#time : this.start + this.seconds / 2) {
    const share = (around - this.start) / this.seconds;
    this.showFrom(this.start, this.seconds / factor);
    this.showFrom(around - share * this.seconds);
  }

  centreOnShare(share) {
    this.showFrom(share * this.#total - this.seconds / 2);
  }

  /** Turns the page when the playhead leaves it. */
  follow(time) {
    if (time !== this.#time && !this.#isOnShow(time) && !this.draft?.isDragged)
      this.showFrom(time - (time > this.#time ? 0.1 : 0.7) * this.seconds);
    this.#time = time;
    this.#placePlayhead();
  }

  repaint() {
    this.canvas.style.height = `${OVERVIEW + AXIS + LANE * this.lanes.length}px`;
    this.#frameRequest ??= requestAnimationFrame(() => {
      this.#frameRequest = undefined;
      this.#paint();
    });
  }

  #isOnShow(time) {
    return time >= this.start && time <= this.start + this.seconds;
  }

  #x(time) {
    return (time - this.start) * this.pixelsPerSecond;
  }

  #placePlayhead() {
    this.#playhead.style.translate = `${this.#x(this.#time)}px`;
  }

  #paint() {
    const height = OVERVIEW + AXIS + LANE * this.lanes.length;
    this.canvas.width = this.#width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    const context = this.canvas.getContext("2d");
    const ink = getComputedStyle(this.canvas).color;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    context.fillStyle = context.strokeStyle = ink;
    this.#paintAxis(context, height);
    this.#paintOverview(context, ink);
    const { range: draft, instead } = this.draft ?? {};
    for (const [number, lane] of this.lanes.entries()) {
      const top = OVERVIEW + AXIS + LANE * number;
      if (lane.isSubject) this.#paintSubject(context, lane, top, ink);
      for (const range of lane.ranges) {
        if (range !== instead) this.#paintRange(context, range, top, lane);
      }
      if (draft && !lane.isModel && draft.label === lane.label)
        this.#paintRange(context, draft, top, lane);
    }
    // A stretch that is only pointed at, such as a search hit, belongs to no lane.
    if (this.selected?.isMoment) {
      const [left, right] = [this.#x(this.selected.start), this.#x(this.selected.end)];
      Object.assign(context, { fillStyle: ink, globalAlpha: 0.14 });
      context.fillRect(left, OVERVIEW + AXIS, Math.max(2, right - left), height);
    }
    this.#placePlayhead();
  }

  #paintAxis(context, height) {
    const fits = (seconds) => seconds * this.pixelsPerSecond >= LEAST_TICK_GAP;
    const step = TICK_SECONDS.find(fits) ?? 2 * TICK_SECONDS.at(-1);
    for (let n = Math.floor(this.start / step); n * step <= this.start + this.seconds; n++) {
      const x = Math.round(this.#x(n * step));
      context.globalAlpha = 0.14;
      context.fillRect(x, OVERVIEW + 5, 1, height);
      context.globalAlpha = 0.7;
      context.fillText(clock(n * step, step < 1 ? 1 : 0), x + 5, OVERVIEW + AXIS / 2 + 1);
    }
    context.globalAlpha = 0.05;
    for (let top = OVERVIEW + AXIS; top < height; top += LANE)
      context.fillRect(0, top + 1, this.#width, LANE - 2);
  }

  #paintOverview(context, ink) {
    const scale = this.#width / this.#total;
    context.globalAlpha = 0.08;
    context.fillRect(0, 0, this.#width, OVERVIEW);
    context.globalAlpha = 0.9;
    for (const { label, ranges } of this.lanes.filter((lane) => !lane.isModel)) {
      context.fillStyle = this.colours.get(label) ?? NEUTRAL;
      for (const { start, end } of ranges)
        context.fillRect(start * scale, 3, Math.max(1, (end - start) * scale), OVERVIEW - 6);
    }
    Object.assign(context, { strokeStyle: ink, lineWidth: 1.5 });
    if (this.seconds < this.#total)
      context.strokeRect(
        this.start * scale + 1,
        1,
        Math.max(2, this.seconds * scale - 2),
        OVERVIEW - 2,
      );
  }

  /** Its labelled ranges lie under the model's segments, or fill the lane if there are none. */
  #paintSubject(context, { isChosen, extent, labelled, ranges }, top, ink) {
    const bar = ({ start, end }, y, height) =>
      context.fillRect(this.#x(start), y, Math.max(1, this.#x(end) - this.#x(start) - 1), height);
    Object.assign(context, { fillStyle: ink, globalAlpha: 0.1 });
    if (isChosen) context.fillRect(0, top + 1, this.#width, LANE - 2);
    if (extent) bar(extent, top + 3, LANE - 6 - STRIP);
    for (const range of labelled) {
      Object.assign(context, {
        fillStyle: this.colours.get(range.label) ?? NEUTRAL,
        globalAlpha: 1,
      });
      if (ranges.length) bar(range, top + LANE - 2 - STRIP, STRIP);
      else this.#paintRange(context, range, top, { isSubject: true });
    }
  }

  #paintRange(context, range, top, { isModel, isSubject }) {
    const height = LANE - 6 - (isModel && isSubject ? STRIP : 0);
    const [left, right] = [Math.max(-8, this.#x(range.start)), this.#x(range.end)];
    if (right < 0 || left > this.#width) return;
    // A pixel is left free, so that ranges which touch can be told apart.
    const width = Math.max(1, Math.min(right, this.#width + 8) - left - 1);
    const isMarked = range === this.selected || range === this.draft?.range;
    context.globalAlpha = isModel ? 0.55 : 1;
    context.fillStyle = this.colours.get(range.label) ?? NEUTRAL;
    if (width < 5 && !isMarked) return context.fillRect(left, top + 3, width, height);
    context.beginPath();
    context.roundRect(left, top + 3, width, height, 4);
    context.fill();
    context.globalAlpha = 1;
    context.lineWidth = 2;
    if (isMarked) context.stroke();
    if (!(isModel || isSubject) || width < 24) return;
    context.save();
    context.clip();
    context.fillStyle = context.strokeStyle;
    context.fillText(range.label ?? "", Math.max(0, left) + 5, top + 4 + height / 2);
    context.restore();
  }
}
