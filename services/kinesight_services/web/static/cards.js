// Clips as cards with a thumbnail.

import { address } from "./api.js";
import { element, hint, setText } from "./dom.js";
import { subjectTitle } from "./subjects.js";
import { joined, span } from "./text.js";

/** Its `describe` sets the parts that can change. */
export function clipCard({ video_id: id, name, start, end, dataset, subject }, ...extras) {
  const [badge, note] = [element("span.badge"), element("span.hint")];
  const picture = element("span.thumbnail", {}, badge);
  const link = element(
    "a",
    { href: address("#/video", { id, start, end, dataset, subject }), title: name },
    picture,
    element("span.name", {}, name.split("/").pop()),
    note,
  );
  const whose = subject && { dataset, subject };
  const card = element("li.card", {}, link, extras);
  card.describe = ({
    tag = "",
    text = joined(span({ start, end }), subject && subjectTitle(subject)),
    extracted = true,
  }) => {
    setText(badge, tag ?? "");
    setText(note, text);
    if (extracted && picture.firstChild === badge)
      picture.prepend(thumbnail(address(`v1/videos/${id}/thumbnail`, { start, end, ...whose })));
    return card;
  };
  return card;
}

/** A clip has none until it is extracted, so it is asked for again, ever more rarely. */
function thumbnail(src) {
  let seconds = 2;
  const image = element("img", { src, alt: "", loading: "lazy" });
  image.onerror = () => {
    image.removeAttribute("src");
    setTimeout(() => (image.src = src), 1000 * (seconds *= 1.5));
  };
  return image;
}

export function foundGrid(found) {
  if (!found.length) return hint("No other clips are extracted yet.");
  const card = ({ id, video, score, ...range }) =>
    clipCard({ ...range, video_id: id, name: video }).describe({ tag: score.toFixed(2) });
  return element("ul.grid", {}, found.map(card));
}
