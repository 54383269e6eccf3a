// The cameras with their health and latest picture, above the feed of events.

import { address, allPages } from "./api.js";
import { element, hint, setText } from "./dom.js";
import { HEALTH, eventFeed } from "./events.js";
import { KeyedList } from "./lists.js";
import { joined, when } from "./text.js";

function cameraCard({ name }, chosen) {
  const picture = element("img", { alt: "", hidden: true });
  picture.onload = () => (picture.hidden = false);
  const [badge, note] = [element("span.badge"), element("span.hint")];
  const isChosen = name === chosen;
  const link = element(
    "a",
    {
      href: address("#/cameras", { camera: isChosen ? null : name }),
      title: isChosen ? "Show the events of all cameras" : `Show only the events of ${name}`,
      "aria-current": isChosen && "true",
    },
    element("span.thumbnail", {}, picture, badge),
    element("span.name", {}, name),
    note,
  );
  const card = element("li.card.camera", {}, link);
  card.update = ({ health, message, since, actions, waiting_alerts, picture_time }) => {
    const isFaulty = !["ok", "connecting"].includes(health);
    card.classList.toggle("faulty", isFaulty);
    card.classList.toggle("stale", ["offline", "disconnected"].includes(health));
    setText(badge, HEALTH[health]);
    const doing = health === "ok" ? actions.join(", ") || "Nothing is happening" : "";
    const waiting = waiting_alerts ? `Undelivered alerts: ${waiting_alerts}.` : "";
    setText(note, isFaulty ? `${message} ${waiting}` : joined(doing, waiting));
    badge.title = `Since ${when(since)}`;
    const src = address(`v1/cameras/${encodeURIComponent(name)}/picture`, { at: picture_time });
    if (picture_time && picture.getAttribute("src") !== src) picture.src = src;
  };
  return card;
}

export async function camerasView({ camera }, view) {
  const list = element("ul.grid.cameras", { "aria-label": "Cameras" });
  const cameras = new KeyedList(
    list,
    ({ name }) => name,
    (each) => cameraCard(each, camera),
  );
  const none = hint("No camera is watched yet. Start “kinesight watch” on this server's store.");
  // Cameras that look well while nothing is known of them would pass silence off as safety.
  const lost = element("p.problem", { role: "alert", hidden: true });
  const feed = await eventFeed(camera, view);
  view.isKept = false;
  view.isBusy = () => true;
  view.refresh = async () => {
    try {
      const signal = AbortSignal.any([view.signal, AbortSignal.timeout(15_000)]);
      cameras.show(await allPages("cameras", signal));
      lost.hidden = true;
    } catch (error) {
      setText(lost, `The cameras' health is unknown. ${error.message}`);
      lost.hidden = false;
      throw error;
    } finally {
      list.classList.toggle("stale", !lost.hidden);
    }
    none.hidden = cameras.items.length > 0;
    await feed.refresh(cameras.items.flatMap(({ classes }) => classes));
  };
  await view.refresh();
  return [element("h1", {}, "Cameras"), lost, list, none, feed.node];
}
