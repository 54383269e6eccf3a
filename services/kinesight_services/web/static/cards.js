// Clips as thumbnails in a grid.

import { address } from "./api.js";
import { element, fill, hint, problem, span } from "./dom.js";

export function clipCard({ id, name, start, end, dataset, badge, extracted = true }, ...extras) {
  const source = address(`v1/videos/${id}/thumbnail`, { start, end });
  return element(
    "li.card",
    {},
    element(
      "a",
      { href: address("#/video", { id, start, end, dataset }), title: name },
      element(
        "span.thumbnail",
        {},
        extracted && thumbnail(source),
        badge && element("span.badge", {}, badge),
      ),
      element("span.name", {}, name.split("/").pop()),
      (start || end) && element("span.hint", {}, span({ start, end })),
    ),
    extras,
  );
}

/** A clip has none until it is extracted, so it is asked for again, ever more rarely. */
function thumbnail(src) {
  let seconds = 2;
  const image = element("img", { src, alt: "", loading: "lazy" });
  image.onerror = () => {
    image.removeAttribute("src");
    setTimeout(() => image.isConnected && (image.src = src), 1000 * (seconds *= 1.5));
  };
  return image;
}

export function foundGrid(found) {
  if (!found.length) return hint("No other clips are extracted yet.");
  const card = (clip) => clipCard({ ...clip, name: clip.video, badge: clip.score.toFixed(2) });
  return element("ul.grid", {}, found.map(card));
}

/** `loadPage` is given a cursor, and resolves to one of the API's pages. */
export async function pagedGrid(loadPage, toCard, emptyText) {
  const grid = element("ul.grid");
  const footer = element("div.more");

  async function addPage(cursor) {
    const page = await loadPage(cursor);
    const cards = page.items.map(toCard);
    grid.append(...cards);
    if (cursor) cards[0]?.querySelector("a").focus();
    const onclick = ({ target }) => {
      target.disabled = true;
      addPage(page.next).catch((error) => {
        target.disabled = false;
        fill(footer, problem(error), target);
      });
    };
    fill(footer, page.next && element("button", { onclick }, "Show more"));
  }

  await addPage();
  return grid.children.length ? [grid, footer] : [hint(emptyText)];
}
