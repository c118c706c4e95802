// A task's events in words. A kind that is not known here is shown by its name, with its data.

import { h } from "../dom.js";
import { clock, count, cut, duration, moment, money, tokens, words } from "../format.js";
import { chip, code, isolated, table } from "./widgets.js";

const FACTORS = ["skill", "load", "success", "latency", "total"];
const IN_THE_TITLE = ["not_called", "reused", "withheld", "verdict"];
const by = ({ by }) => (by ? ` by ${by}` : "");
const flat = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));
const brief = (value) =>
  value?.constructor === Object
    ? Object.entries(value)
        .map(([name, part]) => `${name}: ${flat(part)}`)
        .join(" · ")
    : flat(value);
const CALLS = {
  tool: (call) => [toolTitle(call), brief(call.value)],
  model: ({ name, value }) => [
    `${value?.actions ? "Thought" : "Replied"} with ${name}`,
    [value?.text, value?.actions && `→ ${value.actions.map((action) => action.name).join(", ")}`]
      .filter(Boolean)
      .join(" "),
  ],
  memory: ({ name, value }) =>
    value?.hits
      ? [`Recalled ${count(value.hits.length, "match", "matches")}`, value.hits[0]?.text]
      : [`Memory: ${name}`, brief(value)],
  ask: ({ value, error }) => [error ? "Got no answer" : "Was answered", brief(value)],
  wait: ({ name, value }) => [`Went on after ${name}`, brief(value?.value)],
  once: ({ name, value }) => [`Recorded ${name}`, brief(value)],
};

function awaited({ for: kind, name, until }) {
  if (kind === "time") return `the time ${moment(until)}`;
  return `${kind === "review" ? "an answer" : `${kind} ${name}`}${until ? ` until ${moment(until)}` : ""}`;
}

function toolTitle({ name, error, wrote, details = {} }) {
  const { reused, fallback, stale, not_called, withheld, verdict } = details;
  if (reused != null) return `Reused the result of ${reused ? `task ${reused}` : "a client's own call"} for ${name}`;
  if (fallback) return `Turned to ${fallback.tool} in place of ${name}`;
  if (stale) return `Used an earlier result of ${name}`;
  if (not_called || withheld) return `Not called${wrote ? " again" : ""}: ${name}`;
  if (verdict === "answered") return `A person gave the result of ${name}`;
  if (verdict && error) return wrote ? `Left in doubt: ${name}` : `Gave up on ${name}`;
  return `Called ${name}`;
}

// Each gives a tone, a title, a sentence, and perhaps some tags.
const KINDS = {
  admitted: (it) => ["waiting", "Admitted", `Priority ${it.priority}, from ${it.sender || "an unnamed sender"}.`],
  key_awaited: ({ wait }) => ["waiting", `In line for the key ${wait.key}`, wait.holder && `Behind task ${wait.holder}.`],
  key_taken: (it) => ["running", `Took the key ${it.key}`],
  turn_placed: () => ["waiting", "Got its place in the conversation"],
  user_asked: (it) => ["review", "Asked the user", it.text],
  message_offered: (it) => ["waiting", `Offered to task ${it.turn} as an answer`],
  message_heard: (it) => ["planning", `Message ${it.message}: ${it.outcome.replace("_", " ")}`, it.reason],
  handed_off: (it) => ["planning", `${it.agent} handed off to ${it.to}`, it.reason],
  planned: (it) => ["planning", `Planned in ${count(it.plan.steps.length, "step")}`, it.reason],
  plan_revised: (it) => ["planning", "Plan revised", it.reason],
  consulted: (it) => ["planning", `Asked the planner to ${it.purpose}`, it.reason],
  set_back: (it) => ["failed", "Set back", it.failure.message],
  cancel_requested: (it) => ["cancelled", `Cancelled${by(it)}`, it.reason],
  erased: (it) => ["cancelled", "Erased", `Its state was: ${it.outcome}.`],
  priority_changed: (it) => ["paused", `Priority set to ${it.priority}${by(it)}`, it.reason],
  paused: (it) => ["paused", `Paused${by(it)}`, it.reason],
  resumed: (it) => ["running", `Resumed${by(it)}`, it.reason],
  history_lost: () => ["failed", "History lost", "The store lost data, so this task's writes are in doubt."],
  signal_received: (it) => ["running", `Signal ${it.name} sent${by(it)}`, brief(it.value)],
  signal_discarded: (it) => ["failed", `Signal ${it.name} discarded`, it.reason],
  wait_began: (it) => ["waiting", "Began to wait", `For ${Object.values(it.options).map(awaited).join(", or ")}.`],
  wait_ended: ({ winner }) => [
    winner.timed_out ? "failed" : "running",
    winner.timed_out ? "The wait timed out" : "The wait is over",
    brief(winner.value),
    winner.label,
  ],
  step_waiting: (it) => ["waiting", "Waiting", it.reason],
  step_assigned: (it) => [
    "running",
    `Assigned to ${it.winner.agent}`,
    whyItWon(it),
    it.attempt > 1 && `attempt ${it.attempt}`,
  ],
  call_recorded: ({ call }) => [
    call.error ? "failed" : call.details?.not_called ? "skipped" : call.kind === "model" ? "planning" : "running",
    CALLS[call.kind](call)[0],
    call.error?.message ?? CALLS[call.kind](call)[1],
    !call.details?.not_called && duration(call.seconds ?? 0),
    call.wrote && call.details?.reused == null && (call.error ? "may have written" : "wrote"),
    tokens(call.usage) > 0 && count(tokens(call.usage), "token"),
    call.usage?.money && money(call.usage.money),
    ...Object.entries(call.details ?? {}).map(
      ([name, value]) =>
        !IN_THE_TITLE.includes(name) &&
        value &&
        value !== call.name &&
        cut(value === true ? name : `${name}: ${flat(value)}`, 60),
    ),
  ],
  noted: ({ note }) => [
    "planning",
    words(note.kind),
    brief(note.data?.text ?? note.data?.reason ?? note.data),
    note.data?.guard,
    note.data?.verdict,
  ],
  review_opened: (it) => ["review", "Asked a person", it.question.text],
  review_shared: () => ["review", "Waits for a review that is already open"],
  review_answered: ({ answer, question }) => [
    ["rejected", "expired"].includes(answer.verdict) ? "failed" : "succeeded",
    `${verdictOf(answer, question)}${by(answer)}`,
    answer.comment,
  ],
  attempt_failed: (it) => ["review", "Failed, and will be retried", it.failure.message, it.failure.code],
  attempt_lost: (it) => ["review", "Attempt lost", it.reason],
  step_handed_back: (it) => ["waiting", "Handed back", it.reason],
  step_fanned_out: (it) => ["planning", `Runs for ${count(it.items.length, "item")}`],
  step_expanded: (it) => ["planning", `Expanded into ${count(it.plan.steps.length, "step")}`, it.playbook],
  step_succeeded: (it) => ["succeeded", "Succeeded", brief(it.value)],
  step_skipped: (it) => ["skipped", "Skipped", it.reason],
  step_failed: (it) => [
    "failed",
    it.tolerated ? "Failed, which is tolerated" : "Failed",
    it.failure.message,
    it.failure.code,
  ],
  undoing: (it) => ["undoing", `Undoing ${count(it.calls.length, "write")}`, it.outcome.message, it.outcome.code],
  undo_failed: (it) => ["failed", "Could not undo its write", it.failure.message, it.failure.code],
  undo_inherited: (it) => ["undoing", `Will make ${count(Object.keys(it.calls ?? {}).length, "undone call")} again`],
  ended: (it) => [it.state, `Task ${it.state}`, it.message, it.code],
  feedback_given: (it) => [it.low ? "review" : "succeeded", `Scored ${it.score}${by(it)}`, it.comment],
  reflected: (it) => [
    "planning",
    "Reflected",
    Object.values(it.report)
      .filter((part) => typeof part === "string")
      .join(" · "),
  ],
};

export const isBookkeeping = ({ kind, data }) =>
  ["step_started", "step_queued", "call_allowed"].includes(kind) ||
  (kind === "key_awaited" && !data?.wait?.holder) ||
  (data?.call?.kind === "once" && data.call.name.startsWith("jitney."));

/** While a task is undoing, to approve a write in doubt is to say that it was never made. */
function verdictOf({ verdict }, question) {
  const neverMade = verdict === "approved" && question?.undoing && question.kind === "in_doubt";
  return neverMade ? "Found not to have happened" : words(verdict);
}

function whyItWon({ winner, runners_up: [second] = [] }) {
  if (!second) return "It was the only qualified agent with a free slot.";
  const scores = `Scored ${winner.total.toFixed(2)} to ${second.total.toFixed(2)} for ${second.agent}`;
  const lead = (factor) => winner[factor] / second[factor];
  const factor = FACTORS.slice(0, -1).reduce((best, next) => (lead(next) > lead(best) ? next : best));
  return winner.total > second.total ? `${scores}, mostly on ${factor}.` : `${scores}.`;
}

function scores({ winner, runners_up = [] }) {
  const row = (score) =>
    h(
      "tr",
      h("td", score.agent),
      h("td.mono", score.worker),
      FACTORS.map((factor) => h("td.figure", score[factor].toFixed(2))),
    );
  return table(
    "scores",
    ["Agent", "Worker", ...FACTORS.map((factor) => `>${words(factor)}`)],
    [winner, ...runners_up].map(row),
  );
}

/** `opened` holds the numbers of the events whose data is shown. The others' data is not even built. */
export function timeline(events, opened, draw) {
  const asked = events.filter(({ kind }) => kind === "review_opened");
  const questions = new Map(asked.map(({ data }) => [data?.review, data?.question]));
  const entry = ({ number, at, kind, data }) => {
    const known = kind === "review_answered" ? { ...data, question: questions.get(data?.review) } : data;
    const [tone, title, text, ...tags] = describe(kind, known);
    const isOpen = opened.has(number);
    const onclick = () => (opened.delete(number) || opened.add(number), draw());
    return h(
      "li",
      { key: number, "data-tone": tone },
      h(
        "button",
        { onclick, "aria-expanded": `${isOpen}`, "data-row": true },
        h("time", { title: `Event ${number}, ${moment(at)}` }, clock(at)),
        h("i"),
        h(
          "span",
          h("span.line", data?.step && h("code", data.step), h("b", title), tags.filter(Boolean).map(chip)),
          text && h("small", isolated(cut(text, 300))),
        ),
      ),
      isOpen && h("div.detail", kind === "step_assigned" ? scores(data) : code(data)),
    );
  };
  return h("ol.timeline", events.map(entry));
}

function describe(kind, data) {
  try {
    return KINDS[kind](data);
  } catch {
    return ["waiting", words(kind), brief(data?.reason ?? data?.message)]; // Unknown, or with a part withheld.
  }
}
