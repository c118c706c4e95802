export const now = () => Date.now() / 1000;
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const money = (value) => `$${value.toFixed(value < 1 ? 4 : 2)}`;
export const words = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const clock = (at) => new Date(at * 1000).toLocaleTimeString([], { hour12: false });
export const moment = (at) => new Date(at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
export const tokens = (usage) => (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [size, large, small, unit] =
    seconds < 3600 ? [60, "m", 1, "s"] : seconds < 86400 ? [3600, "h", 60, "m"] : [86400, "d", 3600, "h"];
  const rest = Math.floor((seconds % size) / small);
  return `${Math.floor(seconds / size)}${large}${rest ? ` ${rest}${unit}` : ""}`;
}

export function ago(at) {
  const seconds = now() - at;
  return seconds < 60 ? "just now" : `${duration(seconds).split(" ")[0]} ago`;
}

const escaped = (text) =>
  text
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/** For any text: the characters that override the direction of what follows them are spelled out. */
export const inOrder = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, escaped);

/** For what a decision rests on: so is all that is invisible, except the joiners that scripts and emoji need. */
export const spelled = (text) => text.replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029]/gu, escaped);

export const json = (value) => spelled(JSON.stringify(value ?? null, null, 2));
