// Ticking cards, and the bar that acts on all that are ticked.

import { announceChange } from "./api.js";
import { button, element, setText } from "./dom.js";
import { notifyBriefly, reporting } from "./notices.js";

export class Selection {
  #holder;
  #last;
  #total = element("strong", { role: "status" });
  #actions = element("div.row");

  /** `holder` contains the cards, each of which has its `item`. */
  constructor(holder) {
    this.#holder = holder;
    const all = button("Select all", () => this.#tick(this.#boxes(), true));
    const none = button("Clear", () => this.clear());
    this.node = element("div.bulk", { hidden: true }, this.#total, all, none, this.#actions);
  }

  offer(...controls) {
    this.#actions.append(...controls);
  }

  /** With Shift, a click also sets every box since the last one clicked. */
  checkbox(name) {
    const onclick = ({ target, shiftKey }) => {
      const boxes = this.#boxes();
      const ends = [shiftKey && boxes.includes(this.#last) ? this.#last : target, target];
      const [first, last] = ends.map((box) => boxes.indexOf(box)).sort((a, b) => a - b);
      this.#last = target;
      this.#tick(boxes.slice(first, last + 1), target.checked);
    };
    return element("input.tick", { type: "checkbox", "aria-label": `Select ${name}`, onclick });
  }

  clear() {
    this.#tick(this.#boxes(), false);
  }

  /** A handler that calls `action` with the ticked items, and shows what that resolves to. */
  acting(action) {
    return reporting(async (value) => {
      const ticked = this.#boxes().filter((box) => box.checked);
      try {
        const outcome = await action(
          ticked.map((box) => box.closest(".card").item),
          value,
        );
        if (!outcome) return;
        notifyBriefly("bulk", outcome);
        ticked[0]?.focus({ preventScroll: true });
        this.clear();
      } finally {
        announceChange();
      }
    });
  }

  #boxes() {
    return [...this.#holder.querySelectorAll(".tick")];
  }

  #tick(boxes, checked) {
    for (const box of boxes) box.checked = checked;
    const ticked = this.#boxes().filter((box) => box.checked).length;
    setText(this.#total, `${ticked} selected`);
    this.node.hidden = !ticked;
  }
}
