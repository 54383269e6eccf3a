// Numbers and times as people read them.

export const percent = (share) => `${Math.round(100 * share)}%`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function count(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

export function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export function span({ start, end }) {
  return start || end ? `${clock(start ?? 0)} – ${end ? clock(end) : "end"}` : "";
}

export function length(hours) {
  if (hours >= 2) return `${hours.toFixed(1)} h`;
  return hours >= 1 / 30 ? `${Math.round(60 * hours)} min` : `${Math.round(3600 * hours)} s`;
}

export const when = (time) =>
  time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
