// The editor's commands. This one table gives the buttons, the keys and the list of keys.

import { element, isTyping } from "./dom.js";

/** Those with a `place` have a button there. `when` says whether one can be used just now. */
export function commandsOf(editor) {
  const { player, ranges, lanes } = editor;
  const onRange = () => editor.isRange(editor.selected);
  const onAnything = () => onRange() || editor.canAccept(editor.selected);
  const command = (keys, title, run, when = () => true, place) => ({
    keys,
    title,
    run,
    when,
    place,
  });
  const jump = (seconds) => () => player.seek(player.time + seconds);
  const visit = (items, step) => () => editor.visit(editor.neighbour(items(), step));
  const [labelled, suggested] = [() => ranges.all, () => editor.segments];
  const hasSegments = () => editor.segments.length > 0;
  const hasSubjects = () => editor.subjects.names.length > 0;
  const edge = (name) => () => editor.moveEdge(name, player.time);
  const replay = () => player.cue(editor.selected, { play: true });
  return [
    command(["Space"], "Play or pause", () => player.toggle()),
    command(["←"], "Back a second", jump(-1)),
    command(["→"], "On a second", jump(1)),
    command(["Shift+←"], "Back ten seconds", jump(-10)),
    command(["Shift+→"], "On ten seconds", jump(10)),
    command([","], "Previous frame", () => player.step(-1)),
    command(["."], "Next frame", () => player.step(1)),
    command(["<"], "Slower", () => player.changeSpeed(-1)),
    command([">"], "Faster", () => player.changeSpeed(1)),
    command(["P"], "Previous range", visit(labelled, -1)),
    command(["N"], "Next range", visit(labelled, 1)),
    command(["J"], "Previous segment of the model", visit(suggested, -1), hasSegments),
    command(["K"], "Next segment of the model", visit(suggested, 1), hasSegments),
    command(["["], "Previous subject", () => editor.chooseNeighbour(-1), hasSubjects),
    command(["]", "L"], "Next subject", () => editor.chooseNeighbour(1), hasSubjects),
    command(["Escape"], "Select nothing", () => editor.escape()),
    command(
      ["A"],
      "Accept",
      () => editor.accept(),
      () => editor.canAccept(editor.selected),
      "selection",
    ),
    command(["R"], "Replay", replay, () => Boolean(editor.selected), "selection"),
    command(["I"], "Start here", edge("start"), onAnything, "selection"),
    command(["O"], "End here", edge("end"), onAnything, "selection"),
    command(
      ["S"],
      "Split",
      () => editor.split(),
      () => Boolean(editor.splittable),
      "selection",
    ),
    command(["Delete", "Backspace"], "Delete range", () => editor.remove(), onRange, "selection"),
    command(
      ["Ctrl+Z"],
      "Undo",
      () => ranges.undo(),
      () => ranges.canUndo,
      "top",
    ),
    command(
      ["Ctrl+Shift+Z", "Ctrl+Y"],
      "Redo",
      () => ranges.redo(),
      () => ranges.canRedo,
      "top",
    ),
    command(["-"], "Zoom out", () => lanes.zoom(1 / 2), undefined, "top"),
    command(["+", "="], "Zoom in", () => lanes.zoom(2), undefined, "top"),
  ];
}

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→" };

function nameOf({ key, code, ctrlKey, metaKey, shiftKey }) {
  // On some layouts a digit needs Shift, and its key alone should do.
  const digit = !shiftKey && !/[-+=,.]/.test(key) && code.match(/^Digit(\d)$/)?.[1];
  const name = digit || KEY_NAMES[key] || (key.length === 1 ? key.toUpperCase() : key);
  const control = ctrlKey || metaKey;
  const shift = shiftKey && (control || key.startsWith("Arrow"));
  return `${control ? "Ctrl+" : ""}${shift ? "Shift+" : ""}${name}`;
}

export function listenToKeys(editor, commands, signal) {
  function onKey(event) {
    const [name, { target }] = [nameOf(event), event];
    if (name === "Escape" && isTyping(target)) return target.blur();
    if (event.altKey || isTyping(target) || target.closest("dialog")) return;
    if (name === "Space" && target.matches("button, summary, [type=checkbox], [type=file]")) return;
    const command = commands.find(({ keys }) => keys.includes(name));
    const label = editor.classes.find(({ key }) => key?.toUpperCase() === name)?.label;
    if (!command && label === undefined) return;
    event.preventDefault();
    if (command?.when()) command.run();
    else if (!command && !event.repeat) editor.pressClass(label);
  }
  addEventListener("keydown", onKey, { signal });
}

export function keyList(commands) {
  const line = (key, title) => element("li", {}, element("kbd", {}, key), title);
  const classes = line("1, 2, 3…", "Start or end a range, or label what is selected");
  const lines = [classes, commands.map(({ keys, title }) => line(keys[0], title))];
  return element("details", {}, element("summary", {}, "Keys"), element("ul.keys", {}, lines));
}
