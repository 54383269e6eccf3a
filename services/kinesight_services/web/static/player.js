// Plays a stored video: its own bytes where the browser can, or else previews from the server.

import { json, request } from "./api.js";
import { button, element, fill, problem, setText } from "./dom.js";
import { clock } from "./text.js";

export const TICKS_PER_SECOND = 15;
const PIECE_SECONDS = 10;
const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 4, 8];

/** Sends "time" whenever the picture may have changed. */
export class Player extends EventTarget {
  #stored;
  #signal;
  #video = element("video", { playsinline: true, preload: "auto" });
  #notice = element("div.row");
  #speed = element("select", { "aria-label": "Speed", onchange: () => this.changeSpeed(0) });
  // While previews are played: the piece in the video element, and those fetched lately.
  #piece = null;
  #previews = new Map();
  // The time asked for, until the video element has caught up with it.
  #wanted = 0;
  #playing = false;
  #hasFailed = false;
  #stretch = null;
  #frameRate;

  constructor(stored, signal) {
    super();
    this.#stored = stored;
    this.#signal = signal;
    const aspectRatio = `${stored.width} / ${stored.height}`;
    const maxWidth = `calc(var(--picture-height) * ${stored.width / stored.height})`;
    this.stage = element("div.stage", { style: { aspectRatio, maxWidth } }, this.#video);
    this.node = element(
      "div",
      {},
      element("div.screen", {}, this.stage),
      this.#controls(),
      this.#notice,
    );

    const video = this.#video;
    video.onclick = () => this.toggle();
    video.onloadedmetadata = () => this.#onLoaded();
    video.onerror = () => this.#usePreviews();
    video.onseeked = () => this.#announce();
    // A hidden tab gets no animation frames, and must still stop at the end of a stretch.
    video.ontimeupdate = () => document.hidden && this.#announce();
    video.onended = () => this.#onEnded();
    video.src = `v1/videos/${stored.id}/file`;
    signal.addEventListener("abort", () => this.#release());
  }

  get time() {
    return this.#wanted ?? (this.#piece ?? 0) * PIECE_SECONDS + this.#video.currentTime;
  }

  /** The piece that holds a time. A last sliver under one tick belongs to the piece before. */
  pieceAt(seconds) {
    const last = Math.max(0, this.#stored.seconds - 0.1 / TICKS_PER_SECOND);
    return Math.floor(Math.min(seconds, last) / PIECE_SECONDS);
  }

  seek(seconds) {
    this.#wanted = Math.max(0, Math.min(seconds, this.#stored.seconds));
    const piece = this.pieceAt(this.#wanted);
    if (seconds < this.#stretch?.start || seconds >= this.#stretch?.end) this.#stretch = null;
    if (this.#hasFailed || (this.#piece !== null && this.#piece !== piece))
      this.#loadPreview(piece);
    else if (this.#video.readyState) this.#catchUp();
    this.#announce();
  }

  /** Goes to the start of a stretch of time. Playing then stops at its end. */
  cue(stretch, { play = this.#playing } = {}) {
    this.seek(stretch.start);
    this.#stretch = stretch;
    this.#setPlaying(play);
  }

  toggle() {
    this.#setPlaying(!this.#playing);
  }

  async step(frames) {
    this.#setPlaying(false);
    this.#frameRate ??= json(`videos/${this.#stored.id}/frame-rate`).then(
      (answer) => answer.frame_rate,
      () => (this.#frameRate = undefined),
    );
    const rate = (this.#piece === null && (await this.#frameRate)) || TICKS_PER_SECOND;
    // Containers round a frame's time to the millisecond, so its exact start may be too early.
    this.seek((Math.floor(this.time * rate + 1e-3) + frames) / rate + 0.001);
  }

  changeSpeed(steps) {
    const index = Math.max(0, Math.min(SPEEDS.length - 1, this.#speed.selectedIndex + steps));
    this.#speed.selectedIndex = index;
    this.#video.defaultPlaybackRate = this.#video.playbackRate = SPEEDS[index];
  }

  #controls() {
    const total = this.#stored.seconds;
    const play = element("button.primary.play", { onclick: () => this.toggle() }, "Play");
    const stepper = (frames, title, text) =>
      element("button", { title, "aria-label": title, onclick: () => this.step(frames) }, text);
    const steppers = [stepper(-1, "Previous frame", "‹"), stepper(1, "Next frame", "›")];
    fill(
      this.#speed,
      SPEEDS.map((speed) => new Option(`${speed}×`, speed, false, speed === 1)),
    );
    const oninput = () => this.seek(slider.valueAsNumber);
    const slider = element("input", { type: "range", max: total, step: "any", value: 0, oninput });
    slider.ariaLabel = "Position";
    const readout = element("span.clock", {}, `${clock(0)} / ${clock(total)}`);
    this.addEventListener("time", () => {
      slider.value = this.time;
      slider.ariaValueText = clock(this.time);
      readout.textContent = `${clock(this.time)} / ${clock(total)}`;
      setText(play, this.#playing ? "Pause" : "Play");
    });
    return element("div.controls", {}, play, steppers, slider, readout, this.#speed);
  }

  #setPlaying(playing) {
    const atEnd = this.#video.ended || this.time >= this.#stored.seconds - 0.1;
    if (playing && atEnd && !this.#stretch) this.seek(0);
    else if (playing && this.#hasFailed) this.seek(this.time);
    this.#playing = playing;
    // Loading another source interrupts play(), which then starts again in #catchUp.
    if (playing) this.#video.play().catch(() => {});
    else this.#video.pause();
    this.#announce();
  }

  #frameRequest;
  #announce() {
    if (this.#playing && this.time >= this.#stretch?.end) {
      const { end } = this.#stretch;
      this.#setPlaying(false);
      return this.seek(end);
    }
    this.dispatchEvent(new Event("time"));
    cancelAnimationFrame(this.#frameRequest);
    if (this.#playing) this.#frameRequest = requestAnimationFrame(() => this.#announce());
  }

  #onLoaded() {
    const { videoWidth, videoHeight, duration } = this.#video;
    const { width, height, seconds } = this.#stored;
    // Sound alone, another shape or another clock would not match the overlays and the timeline.
    const sameShape = Math.abs((videoWidth / videoHeight) * (height / width) - 1) < 0.05;
    if (this.#piece === null && !(sameShape && Math.abs(duration - seconds) < 0.5))
      this.#usePreviews();
    else this.#catchUp();
  }

  #catchUp() {
    this.#video.currentTime = this.time - (this.#piece ?? 0) * PIECE_SECONDS;
    this.#wanted = null;
    if (this.#playing) this.#video.play().catch(() => {});
  }

  #onEnded() {
    const isLast = this.#piece === null || this.#piece === this.pieceAt(Infinity);
    const next = isLast ? Infinity : (this.#piece + 1) * PIECE_SECONDS;
    if (isLast || next >= this.#stretch?.end) this.#setPlaying(false);
    if (isLast) this.#stretch = null;
    else this.seek(next);
  }

  #usePreviews() {
    if (this.#piece === null) this.#loadPreview(this.pieceAt((this.#wanted = this.time)));
    else this.#fail({ message: "This browser cannot play H.264 video." });
  }

  #fail(error) {
    this.#wanted = this.time;
    this.#hasFailed = true;
    this.#setPlaying(false);
    fill(
      this.#notice,
      problem(error),
      button("Try again", () => this.#setPlaying(true)),
    );
  }

  async #loadPreview(piece) {
    this.#piece = piece;
    this.#hasFailed = false;
    fill(this.#notice);
    const old = this.#video.src;
    this.#video.removeAttribute("src");
    this.#video.load();
    URL.revokeObjectURL(old);
    // Dragging the slider passes many pieces, and only the one where it rests is worth making.
    if (!this.#previews.has(piece)) await new Promise((resolve) => setTimeout(resolve, 120));
    if (this.#piece !== piece) return;
    try {
      const blob = await this.#preview(piece);
      if (this.#piece !== piece || this.#signal.aborted) return;
      this.#video.src = URL.createObjectURL(blob);
      this.#previews = new Map([[piece, blob]]);
      if (piece === this.pieceAt(Infinity)) return;
      this.#preview(piece + 1).catch(() => this.#previews.delete(piece + 1));
    } catch (error) {
      this.#previews.delete(piece);
      if (this.#piece === piece) this.#fail(error);
    }
  }

  async #preview(piece) {
    if (!this.#previews.has(piece)) {
      const answer = request(
        `videos/${this.#stored.id}/preview`,
        { piece },
        { signal: this.#signal },
      );
      this.#previews.set(
        piece,
        answer.then((response) => response.blob()),
      );
    }
    return this.#previews.get(piece);
  }

  #release() {
    this.#setPlaying(false);
    URL.revokeObjectURL(this.#video.src);
  }
}
