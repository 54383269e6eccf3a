// Building elements. Strings only ever become text nodes, so no label or name can become markup.

export function element(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node[key] = value;
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const problem = (error) => element("p.problem", { role: "alert" }, error.message);
export const hint = (text) => element("p.hint", {}, text);
export const waiting = (text) => element("p.hint.waiting", { role: "status" }, text);

/** Fills a node with what `load` resolves to, or with the reason that it failed. */
export function fillWhenReady(node, message, load) {
  const placeholder = waiting(message);
  fill(node, placeholder);
  load()
    .catch(problem)
    .then((content) => placeholder.parentNode && fill(node, content));
  return node;
}

export function panel(title, ...children) {
  return element("section.panel", { "aria-label": title }, element("h2", {}, title), children);
}

export function chip(text, properties) {
  return element(properties.href ? "a.chip" : "button.chip", properties, text);
}

export const counted = (text, number) => [text, " ", element("span.count", {}, String(number))];

/** A list item, or with `onclick` a button. */
export function scoreBar(label, score, onclick) {
  return element(
    onclick ? "button.score" : "li.score",
    { title: label, onclick },
    element("span.fill", { style: { width: `${100 * score}%` } }),
    element("span.name", {}, label),
    element("span.value", {}, percent(score)),
  );
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export function span({ start, end }) {
  return start || end ? `${clock(start ?? 0)} – ${end ? clock(end) : "end"}` : "";
}
