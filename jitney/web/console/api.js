// The HTTP API. The token lasts as long as the tab, and travels in a header, which no other site can make us send.

const RANKS = ["view", "submit", "operate"];
const TIMEOUT_SECONDS = 15;
const UPLOAD_SECONDS = 600;

export const session = { name: "", role: "view", tenant: null, namespace: "", decider: "" };
export const decider = () => session.name || localStorage.decider || session.decider;
export const may = (role) => RANKS.indexOf(session.role) >= RANKS.indexOf(role);
export const taskPath = (id, rest = "") => `tasks/${encodeURIComponent(id)}${rest}`;

export function keepToken(token) {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
}

export class Problem extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export function queryOf(fields) {
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return query && `?${query}`;
}

export const get = (path, query = {}, seconds = TIMEOUT_SECONDS) => exchange(path + queryOf(query), {}, seconds);

export const post = (path, body = {}, query = {}) =>
  exchange(path + queryOf(query), { method: "POST", body: JSON.stringify(body) }, TIMEOUT_SECONDS);

/** A file's bytes, in a type that no browser shows as a page. */
export async function download(id, query) {
  const response = await send(`files/${encodeURIComponent(id)}${queryOf(query)}`);
  return new Blob([await response.blob().catch(silence)], { type: "application/octet-stream" });
}

/** Store a file that the person chose, and return its reference. */
export const upload = (file, owner) =>
  exchange(`files${queryOf({ ...owner, name: file.name })}`, { method: "POST", body: file }, UPLOAD_SECONDS);

/** Post a person's decision, under their name. */
export async function decide(path, body = {}) {
  try {
    return await post(path, { ...body, by: decider() });
  } catch (problem) {
    if (problem.code === "silent") problem.message += " It may or may not have received this.";
    throw problem;
  }
}

async function exchange(path, options, seconds) {
  const response = await send(path, { ...options, signal: AbortSignal.timeout(seconds * 1000) });
  return parse(await response.text().catch(silence));
}

function silence() {
  throw new Problem("silent", "The server does not answer.");
}

/** JSON in which a whole number that is too large for JavaScript keeps its digits: a reviewer must see them. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

/** Pass each batch of server-sent events to `hear`. Gives true if the task ended, and false if the connection did. */
export async function stream(path, signal, hear) {
  const response = await send(path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    hear(lines.filter((line) => line.startsWith("data: {")).map((line) => parse(line.slice("data: ".length))));
    if (lines.includes("event: end")) return true;
  }
  return false;
}

async function send(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const type = options.body instanceof Blob ? "application/octet-stream" : "application/json";
  const headers = { "content-type": type, ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/v1/${path}`, { ...options, headers }).catch(silence);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  throw new Problem(problem.code, problem.message);
}
