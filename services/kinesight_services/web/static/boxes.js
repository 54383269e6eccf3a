// Draws each subject's box and label on the player. A click on a box chooses its subject.

import { element, setText } from "./dom.js";
import { KeyedList } from "./lists.js";
import { subjectTitle } from "./subjects.js";
import { joined } from "./text.js";

export function showBoxes(editor) {
  const { player, subjects, lanes } = editor;
  const node = element("div.boxes", { "aria-hidden": "true" });
  const boxes = new KeyedList(player.stage.appendChild(node), (lane) => lane.subject, create);

  function create({ subject }) {
    const tag = element("span", { onclick: () => editor.choose(subject) });
    const box = element("div", { title: subjectTitle(subject) }, tag);
    // A zone covers much of the picture, where a click should still play and pause.
    box.onclick = () => subjects.isZone(subject) || editor.choose(subject);
    box.update = ({ corners: [x0, y0, x1, y1], labelled, ranges: segments }) => {
      const isNow = ({ start, end }) => start <= player.time && player.time < end;
      const own = labelled.filter((range) => range.label !== null && isNow(range));
      const labels = (own.length ? own : segments.filter(isNow)).map(({ label }) => label);
      setText(tag, joined(subject, labels.join(", ")));
      box.style.inset = [y0, 1 - x1, 1 - y1, x0].map((edge) => `${100 * edge}%`).join(" ");
      box.style.setProperty("--colour", lanes.colours.get(labels[0]) ?? null);
      const states = {
        zone: subjects.isZone(subject),
        labelled: own.length,
        chosen: subject === editor.subject,
        high: y0 < 0.07,
        right: x0 > 0.8,
      };
      for (const [name, holds] of Object.entries(states)) box.classList.toggle(name, !!holds);
    };
    return box;
  }

  function draw() {
    const placed = editor.subjectLanes
      .filter((lane) => lane.subject !== null)
      .map((lane) => ({ ...lane, corners: subjects.boxAt(lane.subject, player.time) }));
    boxes.show(placed.filter((lane) => lane.corners));
  }
  editor.addEventListener("change", draw);
  player.addEventListener("time", draw);
}
