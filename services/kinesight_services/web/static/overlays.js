// Draws what the teachers saw on top of the player.

import { json } from "./api.js";
import { chip, element, setText } from "./dom.js";
import { TICKS_PER_SECOND } from "./player.js";
import { percent } from "./text.js";

// In the order in which they are painted.
const KINDS = {
  attention: { title: "Saliency", paint: paintHeat },
  motion: { title: "Motion", paint: paintHeat },
  trajectories: { title: "Trajectories", paint: paintPaths },
  boxes: { title: "Boxes", paint: paintBoxes },
};
const chosen = new Set();

/** The switches. Their `refresh` asks again for what was not extracted before. */
export function overlays(id, player, signal) {
  const canvas = player.stage.appendChild(element("canvas"));
  const notice = element("span.hint", { role: "status" });
  let loaded = {};

  async function load(piece) {
    const mine = (loaded = { piece, layers: [] });
    try {
      mine.layers = (await json(`videos/${id}/overlays`, { piece }, { signal })).layers;
    } catch (error) {
      mine.problem = error.message;
    }
    draw();
  }

  function draw() {
    const piece = player.pieceAt(player.time);
    if (chosen.size && loaded.piece !== piece) load(piece);
    setText(notice, (chosen.size && loaded.problem) || "");
    canvas.hidden = !chosen.size;
    if (canvas.hidden) return;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    for (const [kind, { paint }] of Object.entries(KINDS)) {
      const layers = chosen.has(kind) ? loaded.layers.filter((layer) => layer.kind === kind) : [];
      for (const layer of layers) paint(context, layer, player.time * TICKS_PER_SECOND);
    }
  }

  const toggle = ([kind, { title }]) =>
    chip(title, {
      "aria-pressed": String(chosen.has(kind)),
      onclick: ({ target }) => {
        if (!chosen.delete(kind)) chosen.add(kind);
        if (loaded.problem) loaded = {};
        target.ariaPressed = String(chosen.has(kind));
        draw();
      },
    });
  player.addEventListener("time", draw);
  new ResizeObserver(draw).observe(player.stage);
  const switches = Object.entries(KINDS).reverse().map(toggle);
  return {
    node: element("div.chips", { role: "group", "aria-label": "Overlays" }, switches, notice),
    refresh() {
      loaded = {};
      draw();
    },
  };
}

function nearest(frames, tick) {
  return frames.reduce((a, b) => (Math.abs(b.tick - tick) < Math.abs(a.tick - tick) ? b : a));
}

function paintBoxes(context, layer, tick) {
  const { width, height } = context.canvas;
  const unit = devicePixelRatio;
  context.font = `600 ${12 * unit}px system-ui, sans-serif`;
  context.lineWidth = 2 * unit;
  for (const { corners, label, confidence } of nearest(layer.frames, tick).boxes) {
    const [x0, y0, x1, y1] = corners.map((value, axis) => value * (axis % 2 ? height : width));
    context.strokeStyle = context.fillStyle = label === "person" ? "#5eead4" : "#fcd34d";
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
    const text = `${label} ${percent(confidence)}`;
    const tagWidth = context.measureText(text).width + 10 * unit;
    const [left, top] = [Math.min(x0 - unit, width - tagWidth), Math.max(0, y0 - 19 * unit)];
    context.fillRect(left, top, tagWidth, 19 * unit);
    context.fillStyle = "#04201d";
    context.fillText(text, left + 5 * unit, top + 14 * unit);
  }
}

function paintHeat(context, layer, tick) {
  const heat = nearest(layer.frames, tick)
    .heat.match(/../g)
    .map((pair) => parseInt(pair, 16));
  const small = new OffscreenCanvas(layer.width, heat.length / layer.width);
  const colour =
    layer.kind === "motion"
      ? (value) => [255, 60 + 0.7 * value, 40, 0.85 * value]
      : (value) => [120 + 0.5 * value, 60, 255 - 0.3 * value, 0.8 * value];
  const pixels = Uint8ClampedArray.from(heat.flatMap(colour));
  small.getContext("2d").putImageData(new ImageData(pixels, layer.width), 0, 0);
  context.imageSmoothingQuality = "high";
  context.drawImage(small, 0, 0, context.canvas.width, context.canvas.height);
}

/** Each trajectory that is under way, as far as it has got. */
function paintPaths(context, layer, tick) {
  const { width, height } = context.canvas;
  const [trails, heads] = [new Path2D(), new Path2D()];
  const dot = 3 * devicePixelRatio;
  for (const { end, points } of layer.paths) {
    const done = 1 - (end - tick) / layer.ticks;
    if (done <= 0 || done > 1) continue;
    const reached = points.slice(0, Math.ceil(done * points.length));
    reached.forEach(([x, y], step) => trails[step ? "lineTo" : "moveTo"](x * width, y * height));
    const [x, y] = reached.at(-1);
    heads.rect(x * width - dot / 2, y * height - dot / 2, dot, dot);
  }
  context.lineWidth = 1.2 * devicePixelRatio;
  context.strokeStyle = "#a3e635cc";
  context.stroke(trails);
  context.fillStyle = "#fff";
  context.fill(heads);
}
