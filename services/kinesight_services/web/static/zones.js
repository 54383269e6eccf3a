// Shows zones on the player, and lets a new one be drawn with a pointer or with keys.

import { button, element, fill, hint } from "./dom.js";

const MOST_CORNERS = 100;
// In pixels. A click so near the first corner closes the zone.
const CLOSING_REACH = 14;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const [STEP, FINE_STEP] = [0.05, 0.005];

const inPicture = (share) => Math.round(1000 * Math.max(0, Math.min(1, share))) / 1000;

export class ZoneLayer {
  #stage;
  #shown = element("div.zones");
  #cancel;

  constructor(stage) {
    this.#stage = stage;
    stage.append(this.#shown);
  }

  show(zones) {
    const tag = ([name, corners]) =>
      at(
        element("span", {}, name),
        corners.reduce((a, b) => (b[1] > a[1] || (b[1] === a[1] && b[0] < a[0]) ? b : a)),
      );
    fill(this.#shown, polygons(zones.map(([, corners]) => corners)), zones.map(tag));
  }

  /** Resolves to the corners, or to null if the drawing is given up. */
  draw() {
    this.#cancel?.();
    const { promise, resolve } = Promise.withResolvers();
    const corners = [];
    let cursor = [0.5, 0.5];
    const sheet = element("div.zones.drawing", {
      tabindex: 0,
      role: "application",
      "aria-label": "Drawing a zone. Arrows move, Space sets a corner, and Enter ends it.",
    });
    const end = (result) => {
      this.#stage.closest("[tabindex]").focus({ preventScroll: true });
      for (const node of [sheet, bar]) node.remove();
      this.#cancel = null;
      resolve(result);
    };
    const finish = () => hasArea(corners) && end(corners);
    const done = button("Done", finish);
    const bar = element(
      "div.row.wrap.drawing-bar",
      {},
      hint("Click its corners, or use the arrows and Space. Backspace takes one back."),
      done,
      button("Cancel", (this.#cancel = () => end(null))),
    );
    const paint = () => {
      const dots = corners.map((corner) => at(element("i"), corner));
      fill(sheet, polygons([[...corners, cursor]]), dots, at(element("b"), cursor));
      done.ariaDisabled = String(!hasArea(corners));
    };
    const add = () => {
      const isNew = String(corners.at(-1)) !== String(cursor);
      if (isNew && corners.length < MOST_CORNERS) corners.push(cursor);
    };
    const point = ({ clientX, clientY }) => {
      const { left, top, width, height } = sheet.getBoundingClientRect();
      cursor = [(clientX - left) / width, (clientY - top) / height].map(inPicture);
      const [x, y] = corners[0] ?? [];
      return Math.hypot((cursor[0] - x) * width, (cursor[1] - y) * height) < CLOSING_REACH;
    };
    sheet.onpointermove = (event) => paint(point(event));
    sheet.onclick = (event) => {
      // The keys must stay with the drawing.
      event.stopPropagation();
      paint(point(event) ? finish() : add());
    };
    sheet.ondblclick = finish;
    sheet.onkeydown = (event) => {
      const move = (way) => () => {
        const step = event.shiftKey ? FINE_STEP : STEP;
        cursor = cursor.map((share, axis) => inPicture(share + step * way[axis]));
      };
      const keys = { " ": add, Enter: finish, Escape: this.#cancel };
      keys.Backspace = () => corners.pop();
      const action = event.key in ARROWS ? move(ARROWS[event.key]) : keys[event.key];
      event.stopPropagation();
      if (!action) return;
      event.preventDefault();
      paint(action());
    };
    this.#stage.append(sheet);
    this.#stage.parentNode.after(bar);
    paint();
    sheet.focus();
    return promise;
  }
}

function at(node, [x, y]) {
  Object.assign(node.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return node;
}

function polygons(list) {
  const shape = (name, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const each of Object.entries(attributes)) node.setAttribute(...each);
    return node;
  };
  const picture = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  return fill(
    picture,
    list.map((corners) => shape("polygon", { points: corners.join(" ") })),
  );
}

/** False while all corners lie on one line. */
function hasArea([first, second, ...rest]) {
  const [across, down] = [0, 1].map((axis) => second?.[axis] - first?.[axis]);
  return rest.some(([x, y]) => Math.abs(across * (y - first[1]) - down * (x - first[0])) > 1e-4);
}
