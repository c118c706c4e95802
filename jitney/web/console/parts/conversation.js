// One conversation: its messages, and the loop that sends each, follows its stream and fetches its reply.
//
// It is kept for as long as the tab, so a reload or a visit to another page picks it up where it was.

import { Problem, decide, decider, get, parse, post, session, stream, taskPath, upload } from "../api.js";
import { Output } from "./output.js";

const WAIT_SECONDS = 25;
const RETRY_MILLISECONDS = 1000;
const HIDDEN = "••••••••";
const KEPT_EXCHANGES = 200;
const PASSING = ["silent", "unreachable", "too_many_requests", undefined]; // A proxy's error has no code.

// `crypto.randomUUID` is missing where the console is served without TLS.
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
const mayPass = (problem) => !(problem instanceof Problem) || PASSING.includes(problem.code);
export const isForUser = ({ kind, to }) => kind === "confirm" || (kind === "question" && to === "user");

export class Conversation {
  /** Each has a message's `id`, `text` and `files`, and in the end a `reply`, a `failure`, or why it is `unsent`. */
  exchanges = [];
  /** What the open exchange has streamed. */
  output = null;
  #listening = null;
  #secrets = new Map();

  constructor(draw, signal) {
    Object.assign(this, { id: `chat-${newId()}`, user: decider(), tenant: "", skills: "" });
    Object.assign(this, parse(sessionStorage.getItem("chat") ?? "{}"), { draw, signal });
    if (this.open) this.#converse(this.open);
  }

  get owner() {
    return { tenant: session.tenant ?? this.tenant, user: this.user };
  }

  /** The exchange that awaits its reply. */
  get open() {
    const last = this.exchanges.at(-1);
    return last && !(last.reply || last.failure || last.unsent) ? last : null;
  }

  /** The last exchange that was answered. */
  get #answered() {
    return this.exchanges.findLast((it) => it.reply || it.failure);
  }

  get wantsSecret() {
    return !this.open && Boolean(this.#answered?.reply?.secret);
  }

  change(fields) {
    Object.assign(this, fields);
    const { id, user, tenant, skills, exchanges } = this;
    const kept = { id, user, tenant, skills, exchanges: exchanges.slice(-KEPT_EXCHANGES) };
    try {
      sessionStorage.setItem("chat", JSON.stringify(kept));
    } catch {
      sessionStorage.removeItem("chat"); // It has outgrown the browser's room, and an older copy would mislead.
    }
    this.draw();
  }

  startAfresh() {
    this.#listening?.abort();
    this.change({ id: `chat-${newId()}`, exchanges: [], output: null });
  }

  /** It throws if a file is refused, and nothing is sent then. */
  async send(text, chosen = []) {
    const files = await Promise.all(chosen.map((file) => upload(file, this.owner)));
    if (this.signal.aborted) throw new Error("You left the chat during the upload, so the message was not sent.");
    const [last, secret] = [this.#answered, this.wantsSecret];
    const after = last?.reply?.id ?? last?.id ?? "";
    const exchange = { id: newId(), text: secret ? HIDDEN : text, files, skills: this.skills, after, secret };
    if (secret) this.#secrets.set(exchange.id, text); // It is neither shown nor stored.
    this.change({ exchanges: [...this.exchanges, exchange], output: null });
    this.#converse(exchange);
  }

  /** The message keeps its id, so it counts once even if the server did get it before. */
  sendAgain(exchange) {
    exchange.unsent = "";
    this.change({});
    this.#converse(exchange);
  }

  /** If the message was an answer, the work that it set off belongs to the task that asked. */
  async stop() {
    const { id } = this.open;
    const cancel = (task) => decide(taskPath(task, "/cancel"), { reason: "The user stopped it." });
    if ((await cancel(id)).outcome !== "already_finished") return;
    const { value } = await get(taskPath(id, "/result"));
    if (value?.continues) await cancel(value.continues);
  }

  async #converse(exchange) {
    const isWanted = () => !this.signal.aborted && this.open === exchange;
    try {
      exchange.receipt ??= (await this.#submit(exchange)).receipt;
    } catch (problem) {
      exchange.unsent = problem.message;
    }
    while (isWanted()) {
      this.change({});
      try {
        const output = await this.#listen(exchange);
        const query = { wait: WAIT_SECONDS, receipt: exchange.receipt };
        const { reply, failure } = await get(taskPath(exchange.id, "/reply"), query, 2 * WAIT_SECONDS);
        const streamed = Object.fromEntries([...output.steps].map(([step, { text }]) => [step, text]));
        Object.assign(exchange, { reply, failure, streamed });
      } catch (problem) {
        if (mayPass(problem)) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
        else if (isWanted()) exchange.failure = { state: "failed", code: problem.code, message: problem.message };
      }
    }
    // The page that has taken this one's place keeps the conversation now.
    if (!this.signal.aborted) this.change({});
  }

  #submit({ id, text, files, skills, after, secret }) {
    if (secret && !(text = this.#secrets.get(id))) throw new Error("A secret is not kept. Please type it again.");
    const names = skills.split(",").map((name) => name.trim()).filter(Boolean);
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const work = names.length > 0 && { skills: names.length > 1 ? names : names[0] };
    const place = { conversation: this.id, in_reply_to: after, ...this.owner };
    return post("tasks", { task_id: id, text, files, zone, ...place, ...work });
  }

  /** Follow the stream until the turn ends or asks the user. A new connection starts from the beginning. */
  async #listen({ id, receipt }) {
    const output = (this.output = new Output(id, this.draw));
    const asked = (this.#listening = new AbortController());
    const hear = (chunks) => {
      output.hear(chunks);
      if ([...output.reviews.values()].some(isForUser)) asked.abort();
    };
    try {
      const signal = AbortSignal.any([asked.signal, this.signal]);
      const hasEnded = await stream(taskPath(id, `/stream?receipt=${receipt}`), signal, hear);
      if (!hasEnded) throw new Error("The connection was lost.");
    } catch (problem) {
      if (!asked.signal.aborted) throw problem;
    }
    return output;
  }
}
