// Whom the model's timeline follows and where it looks, and the controls that say so.

import { json } from "./api.js";
import { button, element, fill, options, setText, textForm } from "./dom.js";
import { KeyedList } from "./lists.js";
import { ZoneLayer } from "./zones.js";

const KINDS = { "": "Whole picture", person: "Follow people", motion: "Follow what moves" };
const MOST_ZONES = 16;

const remembered = (key, absent) => JSON.parse(localStorage.getItem(key)) ?? absent;
const remember = (key, value) => localStorage.setItem(key, JSON.stringify(value));

/** This browser remembers both for each video. It sends "change". */
export class Scope extends EventTarget {
  #key;

  constructor(video) {
    super();
    this.video = video;
    this.#key = `scope/${video.id}`;
    // `zones` are pairs of a name and its corners.
    Object.assign(this, remembered(this.#key, { subjects: "", zones: [] }));
  }

  get isSet() {
    return Boolean(this.subjects || this.zones.length);
  }

  /** Pairs for a request's query. */
  get query() {
    const zones = this.zones.map(([name, corners]) => ["zone", `${name}=${corners}`]);
    return this.subjects ? [["subjects", this.subjects], ...zones] : zones;
  }

  /** The line of a camera in the file that `kinesight watch` reads. */
  get toml() {
    const key = (name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
    const list = (corners) => JSON.stringify(corners).replaceAll(",", ", ");
    return `zones = { ${this.zones.map(([name, zone]) => `${key(name)} = ${list(zone)}`).join(", ")} }`;
  }

  change(changes) {
    const { subjects, zones } = Object.assign(this, changes);
    remember(this.#key, { subjects, zones });
    if (this.isSet) remember("scope", { subjects, zones });
    this.dispatchEvent(new Event("change"));
  }
}

/** `choices` always show, and `zones` once there are any. */
export function scopeControls(scope, player, signal) {
  const layer = new ZoneLayer(player.stage);
  const kind = kindMenu(scope, signal);
  const name = element("input", { "aria-label": "New zone", placeholder: "New zone" });
  name.maxLength = 100;
  const form = textForm(name, "Draw", draw);
  const fault = element("p.hint", { role: "alert" });
  const zones = new KeyedList(element("div.chips"), ([name]) => name, zoneChip);
  const line = element("input", { readonly: true, "aria-label": "Zones for a camera" });
  const copy = button("Copy", async () => {
    line.select();
    await navigator.clipboard?.writeText(line.value).then(() => setText(copy, "Copied"));
  });
  const drawn = element(
    "div.row.wrap.scope",
    {},
    zones.node,
    element("div.row.line", {}, line, copy),
  );
  const again = button("As in the last video", () => scope.change(remembered("scope")));

  function zoneChip([name]) {
    const onclick = () => {
      scope.change({ zones: scope.zones.filter(([other]) => other !== name) });
      form[0].focus();
    };
    const title = `Remove the zone ${name}`;
    return element("button.chip", { title, "aria-label": title, onclick }, `${name} ×`);
  }

  async function draw(name) {
    const others = scope.zones.filter(([other]) => other !== name);
    if (name.includes(";")) return setText(fault, "A zone's name cannot hold a semicolon.");
    if (others.length >= MOST_ZONES) return setText(fault, `${MOST_ZONES} zones are the most.`);
    setText(fault, "");
    const corners = await layer.draw();
    if (corners) scope.change({ zones: [...others, [name, corners]] });
  }

  function show() {
    kind.show();
    layer.show(scope.zones);
    zones.show(scope.zones);
    line.value = scope.toml;
    setText(copy, "Copy");
    drawn.hidden = !scope.zones.length;
    again.hidden = scope.isSet || !remembered("scope");
  }
  scope.addEventListener("change", show);
  show();
  return {
    choices: element("div.row.wrap.scope", {}, kind, form, again),
    zones: [fault, drawn],
  };
}

function kindMenu(scope, signal) {
  const classes = element("optgroup", { label: "Follow each" });
  const usual = Object.entries(KINDS).map(([value, title]) => new Option(title, value));
  const onchange = () => scope.change({ subjects: menu.value });
  const menu = element("select", { "aria-label": "The model follows", onchange }, usual, classes);
  let known = [];
  menu.show = () => {
    fill(classes, options([...known, scope.subjects].filter((kind) => !(kind in KINDS))));
    menu.value = scope.subjects;
  };
  json(`videos/${scope.video.id}/subject-kinds`, {}, { signal }).then(
    ({ kinds }) => menu.show((known = kinds)),
    () => {},
  );
  return menu;
}
