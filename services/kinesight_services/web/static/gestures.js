// What a mouse, a pen or a finger does on the timeline.

// In pixels.
const LEAST_DRAG = 4;
const SNAP = 6;
const GRIP = { mouse: 6, pen: 8, touch: 14 };

export function watchGestures(editor) {
  const { lanes, player } = editor;
  const { canvas } = lanes;

  /** The range under the pointer, and the edge that a drag would move. */
  function grabbed(event) {
    const { lane, time } = lanes.at(event);
    const grip = (GRIP[event.pointerType] ?? GRIP.mouse) / lanes.pixelsPerSecond;
    const distance = ({ start, end }) => Math.max(start - time, time - end, 0);
    const shown = (lane?.ranges.length ? lane.ranges : lane?.labelled) ?? [];
    const near = shown.filter((range) => distance(range) <= grip);
    near.sort((a, b) => distance(a) - distance(b) || a.end - a.start - (b.end - b.start));
    const [range] = near;
    if (!range) return {};
    const inner = Math.min(grip, (range.end - range.start) / 3);
    const edge = time <= range.start + inner ? "start" : time >= range.end - inner ? "end" : null;
    return { range, edge };
  }

  /** Edges stick to those of other ranges, and to where the playhead was. */
  function snapper(ignored) {
    const others = editor.own(editor.ranges.all).filter((range) => range !== ignored);
    const stops = [player.time, ...others.flatMap(({ start, end }) => [start, end])];
    return (time) => {
      const nearest = stops.reduce((a, b) => (Math.abs(b - time) < Math.abs(a - time) ? b : a));
      return Math.abs(nearest - time) * lanes.pixelsPerSecond <= SNAP ? nearest : time;
    };
  }

  /** For a drag that begins on a lane: a function from the pointer's place to the new range. */
  function reshaper(from, { range, edge }) {
    const snap = snapper(range);
    const between = (fixed, time) => {
      player.seek(time);
      return { start: Math.min(fixed, time), end: Math.max(fixed, time) };
    };
    if (!range) {
      const fixed = snap(from.time);
      return ({ time }) => ({ label: from.lane.label, ...between(fixed, snap(time)) });
    }
    if (edge) {
      const fixed = edge === "start" ? range.end : range.start;
      return ({ time }) => ({ ...range, ...between(fixed, snap(time)) });
    }
    return ({ time, lane }) => {
      const label = lane && !lane.isModel ? lane.label : range.label;
      const wanted = time - from.time;
      // A drag into another lane is seldom quite straight, and should only change the label.
      const isStraight = lane !== from.lane && Math.abs(wanted) * lanes.pixelsPerSecond < 3 * SNAP;
      const latest = editor.video.seconds - range.end;
      const shift = isStraight ? 0 : Math.max(-range.start, Math.min(wanted, latest));
      return { ...range, label, start: range.start + shift, end: range.end + shift };
    };
  }

  function dragRange(down, from) {
    const grab = grabbed(down);
    const reshape = (grab.range || !from.lane.isModel) && reshaper(from, grab);
    let draft;
    return {
      move(event) {
        const moved = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY);
        if (!reshape || (!draft && moved < LEAST_DRAG)) return;
        draft = reshape(lanes.at(event));
        lanes.draft = { range: draft, instead: grab.range, isDragged: true };
        lanes.repaint();
      },
      end() {
        if (draft) return editor.replace(grab.range, draft);
        player.seek(from.time);
        editor.select(grab.range ?? null);
      },
    };
  }

  const steering = {
    axis: (event) => player.seek(lanes.at(event).time),
    overview: (event) => lanes.centreOnShare(lanes.at(event).share),
  };
  let gesture;
  canvas.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    const pressed = lanes.at(event);
    // Choosing a subject makes the lanes anew.
    if (pressed.lane?.isSubject) editor.choose(pressed.lane.subject);
    const from = lanes.at(event);
    gesture = from.lane ? dragRange(event, from) : { move: steering[from.part] };
    gesture.move(event);
  };
  canvas.onpointermove = (event) => {
    if (gesture) return gesture.move(event);
    const { range, edge } = grabbed(event);
    const canDraw = lanes.at(event).lane?.isModel === false;
    canvas.style.cursor = edge ? "ew-resize" : range ? "grab" : canDraw ? "crosshair" : "pointer";
  };
  canvas.onpointerup = canvas.onpointercancel = ({ type }) => {
    if (lanes.draft?.isDragged) lanes.draft = null;
    if (type === "pointerup") gesture?.end?.();
    gesture = null;
    lanes.repaint();
  };
  canvas.ondblclick = () => editor.isSuggested(editor.selected) && editor.accept();
  canvas.onwheel = (event) => {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      const turn = Math.max(-60, Math.min(event.deltaY, 60));
      lanes.zoom(Math.exp(-turn / 120), lanes.at(event).time);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      lanes.showFrom(lanes.start + sideways / lanes.pixelsPerSecond);
    } else return;
    event.preventDefault();
  };
}
