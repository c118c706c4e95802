// What a task's steps stream: their text, the tools that they use, and the last value of each.

import { stream, taskPath } from "../api.js";
import { h } from "../dom.js";
import { badge, card, code } from "./widgets.js";

const STEPS = 20;
const TOOLS = 12;
const TONES = { started: "running", done: "succeeded", failed: "failed" };
const FRAME_MILLISECONDS = 50;

export class Output {
  steps = new Map();
  reviews = new Map();
  #following = null;
  #drawing = null;
  #ended = false;

  constructor(id, draw) {
    Object.assign(this, { id, draw });
  }

  /** Follow the stream, unless that is being done or it has ended. Call it again after `letGo` or a lost connection. */
  follow() {
    if (this.#following || this.#ended) return;
    this.#following = new AbortController();
    let isFresh = true;
    const hear = (chunks) => {
      // A new connection starts from the beginning.
      if (isFresh && chunks.length) [this.steps, isFresh] = [new Map(), false];
      this.hear(chunks);
    };
    stream(taskPath(this.id, "/stream"), this.#following.signal, hear)
      .then((ended) => (this.#ended = ended))
      .catch(() => {})
      .finally(() => (this.#following = null));
  }

  letGo() {
    this.#following?.abort();
  }

  hear(chunks) {
    chunks.forEach((chunk) => this.#add(chunk));
    if (chunks.length) this.#drawing ??= setTimeout(() => ((this.#drawing = null), this.draw()), FRAME_MILLISECONDS);
  }

  #add({ step, kind, data }) {
    if (kind === "review") return this.reviews.set(data.id, data);
    if (kind === "resumed") return this.reviews.delete(data.id);
    if (kind === "reset" && data.all) return this.steps.delete(step);
    if (!this.steps.has(step)) this.steps.set(step, { text: "", tools: new Map(), value: null });
    const output = this.steps.get(step);
    if (kind === "text") output.text += data;
    else if (kind === "reset") output.text = "";
    else if (kind === "tool" && typeof data?.name === "string") output.tools.set(data.id ?? data.name, data);
    else if (kind === "tool" || kind === "value") output.value = data;
  }
}

export const toolBadges = (tools) => tools.slice(-TOOLS).map((tool) => badge(TONES[tool.state] ?? "waiting", tool.name));

/** Text that is the task's `result` is left out, since the page shows that already. */
export function outputCard(output, result) {
  const sections = [...output.steps]
    .map(([step, { text, tools, value }]) => ({ step, text: text === result ? "" : text, tools, value }))
    .filter(({ text, tools, value }) => text || tools.size > 0 || value !== null)
    .slice(-STEPS);
  const section = ({ step, text, tools, value }) =>
    h(
      "div.output",
      { key: step },
      h(
        "div.chips",
        h("small.mono", step),
        toolBadges([...tools.values()]),
      ),
      text && h("div.latest", h("p.prose", { dir: "auto" }, text)),
      value !== null && code(value),
    );
  return sections.length > 0 && card("Output", null, sections.map(section));
}
