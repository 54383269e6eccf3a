// Who is in a video and where: the subjects that its ranges name, and those that were tracked.
// Boxes are rows of seconds, x0, y0, x1 and y1, in fractions of the picture.

// A track has a box at least twice a second, so it counts for this long on each side of one.
const TRACK_REACH_SECONDS = 0.3;
// The mean intersection over union from which a track is a subject that has ranges already.
const SAME_SUBJECT = 0.4;
// For one range. The server takes 20,000.
const MOST_BOXES = 10_000;

export const subjectTitle = (name) =>
  name === null ? "Whole picture" : /^\d+$/.test(name) ? `Subject ${name}` : name;

export class Subjects {
  // The model's segments, each with the name of its `subject`, or null.
  segments = [];
  #tracks = new Map();
  #zones = new Map();
  #ranges = new Map();

  get names() {
    const names = new Set([...this.#ranges.keys(), ...this.#tracks.keys(), ...this.#zones.keys()]);
    return [...names].sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  /** All the video's ranges. */
  set ranges(ranges) {
    const placed = ranges.filter((range) => range.subject);
    this.#ranges = Map.groupBy(placed, (range) => range.subject);
  }

  /** Takes the model's timeline. Where it follows nobody, each of its `zones` is a subject. */
  suggest({ segments, subjects = [], zones = {} }) {
    const names = this.#namesOf(subjects);
    this.#tracks = new Map(subjects.map(({ id, boxes }) => [names.get(id), boxes]));
    this.#zones = new Map(Object.entries(zones).map(([name, zone]) => [name, boxRound(zone)]));
    const whose = ({ subject, zones }) => names.get(subject) ?? zones?.[0] ?? null;
    this.segments = segments.map((segment) => ({ ...segment, subject: whose(segment) }));
  }

  isZone(name) {
    return this.#zones.has(name);
  }

  /** When a tracked subject is in view. Any other is taken to stay where it was labelled. */
  extent(name) {
    const track = this.#tracks.get(name);
    if (!track) return null;
    const reach = TRACK_REACH_SECONDS;
    const tracked = { start: Math.max(0, track[0][0] - reach), end: track.at(-1)[0] + reach };
    const spans = [tracked, ...this.#own(name)];
    return {
      start: Math.min(...spans.map(({ start }) => start)),
      end: Math.max(...spans.map(({ end }) => end)),
    };
  }

  /** The box at a time, or null. A label's goes ahead of the tracker's. */
  boxAt(name, time) {
    const range = this.#own(name).find(({ start, end }) => start <= time && time <= end);
    if (range) return boxAt(range.boxes, time);
    const track = this.#tracks.get(name);
    return track && isTracked(track, time) ? boxAt(track, time) : (this.#zones.get(name) ?? null);
  }

  /** The range with its subject's boxes, and cut to the time in which that is in view. */
  placed(range) {
    const { subject } = range;
    if (!subject) return { ...range, boxes: undefined };
    const extent = this.extent(subject) ?? range;
    const [start, end] = [Math.max(range.start, extent.start), Math.min(range.end, extent.end)];
    const own = this.#own(subject);
    const same = own.find((each) => each.start === start && each.end === end);
    if (same) return { ...range, start, end, boxes: same.boxes };
    const isFree = ([time]) => !own.some((each) => each.start <= time && time <= each.end);
    const zone = this.#zones.get(subject);
    const rows = [
      ...own.flatMap((each) => cut(each.boxes, each)),
      ...(this.#tracks.get(subject) ?? (zone ? [[start, ...zone]] : [])).filter(isFree),
    ];
    const distinct = [...new Map(rows.map((row) => [row[0].toFixed(3), row])).values()];
    const boxes = cut(
      distinct.sort(([a], [b]) => a - b),
      { start, end },
    );
    const isFixed = boxes.every((row) => String(row.slice(1)) === String(boxes[0].slice(1)));
    const step = isFixed ? Infinity : Math.ceil(boxes.length / MOST_BOXES);
    return { ...range, start, end, boxes: boxes.filter((_, number) => number % step === 0) };
  }

  #own(name) {
    return this.#ranges.get(name) ?? [];
  }

  /** A track's number can change with the model, so its boxes say which subject it is. */
  #namesOf(tracks) {
    const pairs = tracks.flatMap(({ id, boxes }) =>
      [...this.#ranges].map(([name, ranges]) => ({ id, name, fit: fit(boxes, ranges) })),
    );
    const [names, used] = [new Map(), new Set()];
    for (const { id, name, fit } of pairs.sort((a, b) => b.fit - a.fit)) {
      if (fit < SAME_SUBJECT || names.has(id) || used.has(name)) continue;
      names.set(id, name);
      used.add(name);
    }
    const taken = new Set([...this.#ranges.keys(), ...tracks.map(({ id }) => String(id))]);
    for (const { id } of tracks.filter((track) => !names.has(track.id))) {
      let number = id;
      if (this.#ranges.has(String(id))) while (taken.has(String(number))) number++;
      names.set(id, String(number));
      taken.add(String(number));
    }
    return names;
  }
}

/** The place of the first row after a time. */
function after(boxes, time) {
  let [low, high] = [0, boxes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = boxes[middle][0] > time ? [low, middle] : [middle + 1, high];
  }
  return low;
}

const isTracked = (boxes, time) =>
  after(boxes, time - TRACK_REACH_SECONDS) < after(boxes, time + TRACK_REACH_SECONDS);

/** Between two rows the box moves evenly. Before the first and after the last it stays. */
function boxAt(boxes, time) {
  const next = after(boxes, time);
  const [from, to] = [boxes[Math.max(0, next - 1)], boxes[Math.min(next, boxes.length - 1)]];
  const share = from === to ? 0 : (time - from[0]) / (to[0] - from[0]);
  return from.slice(1).map((edge, at) => edge + share * (to[at + 1] - edge));
}

/** The rows of a stretch of time, with one at each end. */
function cut(boxes, { start, end }) {
  const inside = boxes.filter(([time]) => start + 0.002 < time && time < end - 0.002);
  return [[start, ...boxAt(boxes, start)], ...inside, [end, ...boxAt(boxes, end)]];
}

function boxRound(corners) {
  const [across, down] = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
  return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
}

function fit(track, ranges) {
  const overlaps = ranges.flatMap(({ start, end, boxes }) =>
    track
      .slice(after(track, start), after(track, end))
      .map(([time, ...box]) => overlap(box, boxAt(boxes, time))),
  );
  return overlaps.reduce((sum, each) => sum + each, 0) / (overlaps.length || 1);
}

function overlap(a, b) {
  const area = ([x0, y0, x1, y1]) => Math.max(0, x1 - x0) * Math.max(0, y1 - y0);
  const shared = area(a.map((edge, at) => (at < 2 ? Math.max : Math.min)(edge, b[at])));
  return shared / (area(a) + area(b) - shared);
}
