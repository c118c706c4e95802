// The HTTP API. The token lasts as long as the tab, and travels in a header, which no other site can make us send.

const RANKS = ["view", "submit", "operate"];

export const session = { name: "", role: "view", tenant: null, namespace: "" };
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

export const get = async (path, query = {}) => parse(await (await send(path + queryOf(query))).text());

export async function post(path, body = {}, query = {}) {
  return parse(await (await send(path + queryOf(query), { method: "POST", body: JSON.stringify(body) })).text());
}

/** JSON in which a whole number that is too large for JavaScript keeps its digits: a reviewer must see them. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

/** Pass each batch of a task's events to `hear`, until the task ends or the connection does. */
export async function stream(id, after, signal, hear) {
  const response = await send(taskPath(id, `/events?after=${after}`), { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    hear(lines.filter((line) => line.startsWith("data: {")).map((line) => parse(line.slice("data: ".length))));
  }
}

async function send(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/v1/${path}`, { ...options, headers }).catch(() => {
    throw new Problem("unreachable", "The server does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  throw new Problem(problem.code, problem.message);
}
