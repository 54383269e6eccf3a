// Dropping or choosing files, sending them one after another, and saying what became of them.

import { address, announceChange, upload } from "./api.js";
import { element, problem } from "./dom.js";
import { importLabels, isLabelFile } from "./imports.js";
import { dismiss, notify, notifyBriefly } from "./notices.js";
import { count } from "./text.js";

let queue = Promise.resolve();
let unfinished = 0;

/** Files go into the data set that is on show. A single one dropped on Videos is then opened. */
function send(files) {
  const zone = document.querySelector(".drop");
  const videos = files.filter((file) => !isLabelFile(file));
  if (videos.length) sendVideos(videos, zone);
  // These come last, as the videos that they name must be there.
  for (const file of files.filter(isLabelFile))
    queue = queue.then(() => importLabels(file, zone?.dataset.into));
}

function sendVideos(files, zone) {
  const [key, dataset] = [Symbol(), zone?.dataset.into];
  const bar = element("progress", { value: 0, max: files.length, "aria-label": "Sending" });
  const say = (text) => notify(key, element("span.name", {}, text), bar);
  say(`Waiting to send ${count(files.length, "file")}`);
  unfinished++;
  queue = queue.then(async () => {
    const sent = [];
    for (const [number, file] of files.entries()) {
      say(`Sending ${file.name}` + (files.length > 1 ? ` (${number + 1} of ${files.length})` : ""));
      try {
        const onProgress = (share) => (bar.value = number + share);
        const answer = await upload("videos", { dataset, file }, onProgress);
        sent.push({ ...answer, name: file.name });
        announceChange();
      } catch (error) {
        const named = error.message.includes(file.name) ? "" : `${file.name}: `;
        notify(Symbol(), problem({ message: named + error.message }));
      }
    }
    unfinished--;
    if (!sent.length) return dismiss(key);
    const opens = files.length === 1 && !dataset && zone?.isConnected;
    const link = element("a", { href: destination(sent, dataset) }, "Open");
    notifyBriefly(key, element("span", {}, outcome(sent, dataset), " ", !opens && link));
    if (opens) location.hash = link.hash;
  });
}

function outcome(sent, dataset) {
  const [known, place] = [sent.filter((each) => each.known).length, dataset ?? "Videos"];
  if (sent.length === 1 && known)
    return `${sent[0].name} was already on the server${dataset ? `, and is in ${dataset}` : ""}.`;
  if (sent.length === 1) return `${sent[0].name} was added to ${place}.`;
  const rest = known ? ` Already on the server: ${known} of them.` : "";
  return `${count(sent.length, "video")} are in ${place}.${rest}`;
}

function destination(sent, dataset) {
  if (sent.length === 1) return address("#/video", { id: sent[0].id, dataset });
  return dataset ? address("#/dataset", { name: dataset }) : "#/";
}

export function dropZone(title, dataset) {
  const onchange = ({ target }) => {
    if (target.files.length) send([...target.files]);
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
addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
