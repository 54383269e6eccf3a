// Plays a stored video: its own bytes where the browser can, or else previews from the server.

import { request } from "./api.js";
import { clock, element, fill, problem } from "./dom.js";

export const TICKS_PER_SECOND = 15;
export const PIECE_SECONDS = 10;

/** Sends "time" whenever the picture may have changed. */
export class Player extends EventTarget {
  #stored;
  #signal;
  #video = element("video", { playsinline: true, preload: "auto" });
  #notice = element("div");
  // While previews are played: the piece in the video element, and those fetched lately.
  #piece = null;
  #previews = new Map();
  // The time asked for, until the video element has caught up with it.
  #wanted = 0;
  #playing = false;

  constructor(stored, signal) {
    super();
    this.#stored = stored;
    this.#signal = signal;
    const aspectRatio = `${stored.width} / ${stored.height}`;
    const maxWidth = `${(58 * stored.width) / stored.height}vh`;
    this.stage = element("div.stage", { style: { aspectRatio, maxWidth } }, this.#video);
    this.node = element(
      "div",
      {},
      element("div.screen", {}, this.stage),
      this.#controls(),
      this.#notice,
    );

    const video = this.#video;
    video.onclick = () => this.#setPlaying(!this.#playing);
    video.onloadedmetadata = () => this.#onLoaded();
    video.onerror = () => this.#usePreviews();
    video.onseeked = () => this.#announce();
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
    if (this.#piece !== null && this.#piece !== piece) this.#loadPreview(piece);
    else if (this.#video.readyState) this.#catchUp();
    this.#announce();
  }

  #controls() {
    const total = this.#stored.seconds;
    const onclick = () => this.#setPlaying(!this.#playing);
    const button = element("button.primary.play", { onclick }, "Play");
    const oninput = () => this.seek(slider.valueAsNumber);
    const slider = element("input", { type: "range", max: total, step: "any", value: 0, oninput });
    slider.ariaLabel = "Position";
    const readout = element("span.clock", {}, `${clock(0)} / ${clock(total)}`);
    this.addEventListener("time", () => {
      slider.value = this.time;
      slider.ariaValueText = clock(this.time);
      readout.textContent = `${clock(this.time)} / ${clock(total)}`;
      const action = this.#playing ? "Pause" : "Play";
      if (button.textContent !== action) button.textContent = action;
    });
    return element("div.controls", {}, button, slider, readout);
  }

  #setPlaying(playing) {
    const atEnd = this.#video.ended || this.time >= this.#stored.seconds - 0.1;
    if (playing && atEnd) this.seek(0);
    this.#playing = playing;
    // Loading another source interrupts play(), which then starts again in #catchUp.
    if (playing) this.#video.play().catch(() => {});
    else this.#video.pause();
    this.#announce();
  }

  #frameRequest;
  #announce() {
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
    if (this.#piece === null || this.#piece === this.pieceAt(Infinity)) this.#setPlaying(false);
    else this.seek((this.#piece + 1) * PIECE_SECONDS);
  }

  #usePreviews() {
    if (this.#piece === null) this.#loadPreview(this.pieceAt((this.#wanted = this.time)));
    else fill(this.#notice, problem({ message: "This browser cannot play H.264 video." }));
  }

  async #loadPreview(piece) {
    this.#piece = piece;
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
      fill(this.#notice);
      this.#previews = new Map([[piece, blob]]);
      if (piece < this.pieceAt(Infinity)) this.#preview(piece + 1).catch(() => {});
    } catch (error) {
      this.#previews.delete(piece);
      fill(this.#notice, problem(error));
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
