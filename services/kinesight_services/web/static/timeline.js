// The timeline panel: the editor's lanes, with its buttons and the fields of what is selected.

import { json, send } from "./api.js";
import { commandsOf, keyList, listenToKeys } from "./commands.js";
import { button, element, fill, fillWhenReady, hint, setText, textForm } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { KeyedList } from "./lists.js";
import { subjectTitle } from "./subjects.js";
import { clock, count, joined, percent, span } from "./text.js";

// The timeline of a longer video is left to a worker, so that it holds up no other request.
const INLINE_SECONDS = 10;
// A model that does not know the data set's classes watches a longer video only if it is asked to.
const UNASKED_SECONDS = 60;

export function timelinePanel(editor, scope, status, signal) {
  const commands = commandsOf(editor);
  const names = new KeyedList(
    element("div.names"),
    (lane) => (lane.isSubject ? JSON.stringify([lane.subject]) : lane.label && `:${lane.label}`),
    (lane) => (lane.isSubject ? subjectName : laneName)(editor, lane),
  );
  const buttons = (place) => commands.filter((c) => c.place === place).map(commandButton);
  const [top, onSelection] = [buttons("top"), buttons("selection")];
  const selection = selectionFields(editor);
  const title = "New class";
  const input = element("input", { "aria-label": title, placeholder: title, list: "known-labels" });
  input.maxLength = 300;
  const noRoom = hint();
  const node = element(
    "section.panel.timeline",
    { "aria-label": "Timeline" },
    element(
      "div.heading",
      {},
      element("div.row.wrap", {}, onSelection, selection.fields),
      element("div.row.wrap", {}, status, top),
    ),
    element("div.lanes", {}, names.node, editor.lanes.node),
    noRoom,
    selection.line,
    element(
      "div.heading",
      {},
      textForm(input, "Add", (label) => editor.addClass(label)),
      suggestions(editor, scope, signal),
    ),
    keyList(commands),
  );

  function followPlayhead() {
    for (const each of [...top, ...onSelection]) each.update();
    selection.explain();
  }
  function update() {
    names.show(editor.lanes.lanes);
    const more = editor.subjectsWithoutRoom;
    setText(noRoom, more ? `Zoom in to see the lanes of ${count(more, "more subject")}.` : "");
    selection.update();
    followPlayhead();
  }
  editor.addEventListener("change", update);
  editor.player.addEventListener("time", followPlayhead);
  update();
  watchGestures(editor);
  listenToKeys(editor, commands, signal);
  return node;
}

/** It is never `disabled`, which would drop the focus. */
function commandButton({ keys, title, run, when }) {
  const node = button(title, () => when() && run());
  node.title = `${title} (${keys[0]})`;
  node.update = () => {
    const disabled = String(!when());
    if (node.ariaDisabled !== disabled) node.ariaDisabled = disabled;
  };
  return node;
}

function laneName(editor, { label, isModel }) {
  if (isModel) {
    const name = element("span.hint.name");
    name.update = () => setText(name, joined("Model", editor.subject));
    return name;
  }
  if (label === null) return element("span.hint", {}, "No label");
  const key = element("kbd");
  const node = button([key, element("span.name", {}, label)], () => editor.pressClass(label));
  node.title = node.ariaLabel = label;
  node.update = (lane) => {
    setText(key, lane.key?.toUpperCase() ?? "");
    key.style.background = lane.colour;
    node.ariaPressed = String(editor.open?.label === label);
  };
  return node;
}

function subjectName(editor, { subject }) {
  const title = subjectTitle(subject);
  const node = button(element("span.name", {}, title), () => {
    editor.choose(subject);
    editor.showSubject();
  });
  node.title = title;
  node.classList.add("subject");
  node.update = (lane) => (node.ariaPressed = String(lane.isChosen));
  return node;
}

function selectionFields(editor) {
  const seconds = (edge, title) =>
    element("input.seconds", {
      type: "number",
      min: 0,
      step: "any",
      title,
      placeholder: edge,
      "aria-label": title,
      onchange: ({ target }) => editor.moveEdge(edge, target.valueAsNumber),
      onblur: update,
    });
  const times = {
    start: seconds("start", "Start in seconds"),
    end: seconds("end", "End in seconds"),
  };
  const onchange = () =>
    editor.replace(editor.selected, { ...editor.selected, subject: whose.value || null });
  const whose = element("select", { "aria-label": "Whose range", title: "Whose range", onchange });
  const line = element("p.hint", { role: "status" });

  function update() {
    const names = [null, ...editor.subjects.names];
    if (String(names) !== String([...whose.options].map(({ value }) => value)))
      fill(
        whose,
        names.map((name) => new Option(subjectTitle(name), name ?? "")),
      );
    whose.value = editor.subject ?? "";
    whose.hidden = names.length === 1;
    whose.disabled = !editor.isRange(editor.selected);
    for (const [edge, input] of Object.entries(times)) {
      input.disabled = !editor.isRange(editor.selected);
      if (input !== document.activeElement) input.value = editor.selected?.[edge].toFixed(3) ?? "";
    }
  }

  const explain = () => setText(line, explanation(editor));
  return { line, fields: [times.start, times.end, whose], update, explain };
}

function explanation(editor) {
  const { selected, open, classes } = editor;
  if (!classes.length) return "Add a class, and then drag along its lane.";
  if (open) return `“${open.label}” has begun. Its key ends it, and another class's key goes on.`;
  const extent = editor.subjects.extent(editor.subject);
  const who = editor.subjects.names.length > 0 && subjectTitle(editor.subject);
  const how = "Drag along a lane, or press a class's key at the start and at the end.";
  if (!selected) return joined(who, extent && `in view ${span(extent)}`, how);
  const what = selected.isMoment ? "This moment" : (selected.label ?? "No label");
  const score = editor.isSuggested(selected) && `the model, ${percent(selected.score)}`;
  const zones =
    selected.zones?.length &&
    !editor.subjects.isZone(editor.subject) &&
    `in ${selected.zones.join(", ")}`;
  return joined(
    who,
    what,
    span(selected),
    zones,
    score,
    editor.keysRelabel && "a class's key labels it",
  );
}

/** Loads the segments of the data set's model, or else of the live one. */
function suggestions(editor, scope, signal) {
  const { video, ranges } = editor;
  const [node, path] = [element("div.row.wrap"), `videos/${video.id}/predictions`];
  let wanted;
  // A `zone` can be given several times.
  function addressOf(query, more) {
    const parameters = new URLSearchParams(query);
    for (const each of Object.entries(more)) parameters.set(...each);
    return `${path}?${parameters}`;
  }

  async function load(say) {
    const query = wanted;
    const onProgress = ({ id, status, progress }) => {
      // A timeline that is no longer wanted would hold up the one that is.
      if (String(wanted) !== String(query)) send("DELETE", `jobs/${id}`).catch(() => {});
      say(
        status === "queued" && !progress
          ? "The model is waiting its turn"
          : `The model is watching: ${percent(progress)}`,
      );
    };
    const asJob = addressOf(query, { as_job: video.seconds > INLINE_SECONDS });
    const timeline = await json(asJob, {}, { signal, onProgress });
    if (wanted !== query) return;
    const { segments, model, unknown_seconds, subjects } = timeline;
    editor.suggest({ ...timeline, zones: Object.fromEntries(scope.subjects ? [] : scope.zones) });
    if (scope.subjects && !subjects.length) return hint("The model finds nobody to follow.");
    const unknown =
      unknown_seconds >= 1 &&
      hint(
        `${clock(unknown_seconds, 0)}${scope.isSet ? ", added up over the lanes," : ""} shows none of its classes.`,
      );
    if (!segments.length) return [hint("The model finds no action in this video."), unknown];
    const download = (format, text) => {
      const href = `v1/${addressOf(query, { model, format })}`;
      return element(
        "a",
        { href, download: `${video.name}.${format.replace("summary", "totals.csv")}` },
        text,
      );
    };
    const [csv, vtt] = [download("csv", "CSV"), download("vtt", "WebVTT")];
    return [
      hint("The model's timeline as ", csv, ", ", vtt, " or ", download("summary", "totals"), "."),
      unknown,
      ranges.summary.model && button("Accept all in the gaps", () => editor.acceptAll()),
    ];
  }

  function reload() {
    const { model } = ranges.summary;
    const query = [["timeline", true], ...(model ? [["model", model]] : []), ...scope.query];
    if (String(wanted) === String(query)) return;
    wanted = query;
    editor.suggest({ segments: [] });
    const watch = () => fillWhenReady(node, "The model is watching", load);
    if (model || scope.isSet || video.seconds <= UNASKED_SECONDS) watch();
    else fill(node, button("Show the live model's timeline", watch));
  }
  ranges.addEventListener("load", reload);
  scope.addEventListener("change", reload);
  return node;
}
