// Dropping or choosing files, and sending them one after another.

import { address, upload } from "./api.js";
import { element, fill } from "./dom.js";

const list = document.querySelector("#uploads");
let queue = Promise.resolve();

/** Files go into the data set that is on show. A single file with none is opened once it is sent. */
function send(files) {
  const dataset = document.querySelector(".drop")?.dataset.into;
  const origin = location.hash;
  for (const file of files) {
    const bar = element("progress", { value: 0, "aria-label": `Sending ${file.name}` });
    const row = element("li", {}, element("span.name", {}, file.name), bar);
    list.append(row);
    queue = queue.then(async () => {
      try {
        const { id } = await upload(file, dataset, (share) => (bar.value = share));
        row.remove();
        if (location.hash !== origin) return;
        if (files.length === 1 && !dataset) location.hash = address("/video", { id });
        else dispatchEvent(new Event("uploaded"));
      } catch (error) {
        const named = error.message.includes(file.name) ? "" : `${file.name}: `;
        const dismiss = element("button", { onclick: () => row.remove() }, "Dismiss");
        fill(row, element("span.problem", {}, named + error.message), dismiss);
      }
    });
  }
}

export function dropZone(title, dataset) {
  const onchange = ({ target }) => {
    send([...target.files]);
    target.value = "";
  };
  return element(
    "label.drop",
    { "data-into": dataset },
    element("input.unseen", { type: "file", multiple: true, onchange }),
    element("strong", {}, title),
    element("span.hint", {}, "or choose files"),
  );
}

const holdsFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  send([...event.dataTransfer.files]);
});
addEventListener("beforeunload", (event) => {
  if (list.querySelector("progress")) event.preventDefault();
});
