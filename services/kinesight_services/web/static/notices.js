// Messages in the corner, which stay when the view changes.

import { element, fill, problem } from "./dom.js";

const list = document.querySelector("#notices");
const shown = new Map();

/** A notice with the same key is replaced. */
export function notify(key, ...content) {
  if (!shown.has(key)) {
    const properties = { "aria-label": "Dismiss", onclick: () => dismiss(key) };
    const notice = element("li", {}, element("div"), element("button", properties, "×"));
    notice.onclick = ({ target }) => target.closest("a") && dismiss(key);
    shown.set(key, list.appendChild(notice));
  }
  fill(shown.get(key).firstChild, content);
}

/** For good news, which need not be dismissed. */
export function notifyBriefly(key, ...content) {
  notify(key, content);
  const notice = shown.get(key);
  const first = notice.firstChild.firstChild;
  const isRead = () => first.isConnected && !notice.matches(":hover, :focus-within");
  setTimeout(() => isRead() && dismiss(key), 12_000);
}

export function dismiss(key) {
  shown.get(key)?.remove();
  shown.delete(key);
}

/** Makes an event handler of an action that can fail. */
export const reporting =
  (action) =>
  (...parameters) => {
    dismiss("failure");
    return action(...parameters).catch((error) => notify("failure", problem(error)));
  };
