// Building elements. Strings only ever become text nodes, so no label or name can become markup.

import { percent } from "./text.js";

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

/** Replaces all children. Whatever can hold the focus or typed text belongs in a KeyedList. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Screen readers announce a live region again whenever it is written to. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const isTyping = (node) =>
  node.matches("input:not([type=checkbox], [type=range], [type=file])");

export const problem = (error) => element("p.problem", { role: "alert" }, error.message);
export const hint = (...text) => element("p.hint", {}, text);
export const waiting = (text) => element("p.hint.waiting", { role: "status" }, text);
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

/** Fills a node with what `load` resolves to, or with the reason that it failed and a retry.
 * `load` is given a function with which it can say how far it is. */
export function fillWhenReady(node, message, load) {
  const placeholder = waiting(message);
  const again = () => fillWhenReady(node, message, load);
  fill(node, placeholder);
  load((text) => setText(placeholder, text))
    .catch((error) => element("div.row", {}, problem(error), button("Try again", again)))
    .then((content) => placeholder.parentNode && fill(node, content));
  return node;
}

export function panel(title, ...children) {
  return element("section.panel", { "aria-label": title }, element("h2", {}, title), children);
}

export const field = (title, input) =>
  element("label.field", {}, element("span.hint", {}, title), input);

export const options = (values) => [...new Set(values)].map((value) => new Option(value, value));

/** A form of one line, which calls `onText` with its trimmed text and is then emptied. */
export function textForm(input, action, onText) {
  const onsubmit = (event) => {
    event.preventDefault();
    const text = input.value.trim().normalize();
    input.value = "";
    if (text) onText(text);
  };
  return element("form.row", { onsubmit }, input, element("button", {}, action));
}

export function chip(text, properties) {
  return element(properties.href ? "a.chip" : "button.chip", properties, text);
}

/** Chips of which one is pressed. `titles` has the text for each key. */
export function choice(titles, chosen, onChoice) {
  const chips = Object.entries(titles).map(([key, title]) =>
    chip(title, {
      "aria-pressed": String(key === chosen),
      onclick: ({ currentTarget }) => {
        for (const each of chips) each.ariaPressed = String(each === currentTarget);
        onChoice(key);
      },
    }),
  );
  return element("div.chips", {}, chips);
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
