// Reviews as cards. The server names each choice and says what it does, so the command line has the same words.

import { may } from "../api.js";
import { h } from "../dom.js";
import { duration, now, spelled } from "../format.js";
import { signal } from "./actions.js";
import { valueForm } from "./answers.js";
import { act, ask, badge, chip, code, field, isolated, taskLink, when } from "./widgets.js";

const GONE = "No longer open";
const TITLES = {
  confirm: "Confirmation",
  approval: "Approval",
  in_doubt: "Write in doubt",
  strayed: "Strayed run",
  standing: "Writes to verify",
  result: "Result to check",
  question: "Question",
  feedback: "Low score",
};

/** The reviews that a page has seen. A settled one stays where it was, so that no other slides under the pointer. */
export class ReviewList {
  #seen = new Map();

  get all() {
    return [...this.#seen.values()];
  }

  update(open) {
    const ids = new Set(open.map((review) => review.id));
    for (const review of this.#seen.values()) {
      if (!ids.has(review.id) && !review.sending) review.settled ??= GONE;
    }
    for (const review of open) {
      // One that is listed again was not settled after all: its answer was on the bus, and has been refused.
      const known = this.#seen.get(review.id);
      if (!known || known.settled === GONE)
        this.#seen.set(review.id, Object.assign(known ?? review, { settled: null }));
      // The verdicts on a write in doubt take on other meanings once its task begins to undo it.
      if (known && !known.settled) Object.assign(known, review);
    }
  }

  /** Forget those that fail the test. One that is still open comes back with the next update. */
  keep(test) {
    for (const review of this.all) if (!test(review)) this.#seen.delete(review.id);
  }
}

export function reviewCard(review) {
  const { id, task_id, step, tenant, question, opened_at, expires_at, choices, settled } = review;
  const title = question.undoing && question.kind === "result" ? "Failed undo" : (TITLES[question.kind] ?? question.kind);
  const part = (name, value) => value !== undefined && h("div", h("h3", name), code(value, { whole: true }));
  const option = (choice, index) =>
    h(
      "div",
      { key: choice.effect },
      h(
        choice.repeats ? "button.wary" : "button",
        {
          "data-steady": true,
          "aria-disabled": settled && "true",
          "aria-describedby": `effect-${id}-${index}`,
          onclick: () => review.settled || review.sending || choose(review, choice),
        },
        choice.label,
      ),
      h("small", { id: `effect-${id}-${index}` }, choice.effect),
    );
  return h(
    "article.card.review",
    { key: id, "aria-label": `${title} for ${task_id}`, "data-settled": Boolean(settled) },
    h(
      "header",
      badge("review", title),
      h("a.mono", { href: taskLink(task_id), "data-row": true }, task_id),
      step && chip(`step ${step}`),
      tenant && chip(`tenant ${tenant}`),
      question.queue && chip(`queue ${question.queue}`),
      h(
        "small",
        { role: settled && "status" },
        settled ? h("b", settled) : [when(opened_at), ` · expires in ${duration(expires_at - now())}`],
      ),
    ),
    questionText(question),
    question.reason && h("small", isolated(spelled(question.reason))),
    part(question.tool ? ["Arguments of ", h("code", question.tool)] : "Arguments", question.arguments),
    part("Result", question.result),
    may(question.kind === "confirm" ? "submit" : "operate") && h("div.choices", choices.map(option)),
  );
}

const questionText = (question) => h("p", isolated(spelled(question.text)));

function choose(review, { verdict, label, effect, value, repeats }) {
  async function send(body) {
    if (!review.choices.some((choice) => choice.effect === effect))
      throw new Error("The choices have changed since you opened this. Go back, and read them again.");
    review.sending = true;
    try {
      const path = `reviews/${review.id}`;
      const outcome = await signal(review.task_id, path, { verdict, value, ...body }, `You chose “${label}”.`);
      review.settled = { applied: `You chose “${label}”`, already_finished: "Already settled" }[outcome] ?? GONE;
    } finally {
      review.sending = false;
    }
  }
  // While a task is undoing, a choice tells the ledger whether a write stands, and a retry acts on that.
  const isPlain = value !== undefined || (verdict === "approved" && !repeats);
  if (isPlain && !review.question.undoing) return act(send);
  const form = verdict === "answered" && value === undefined && valueForm(review.question);
  ask({
    title: repeats ? `${label}?` : label,
    fields: [
      questionText(review.question),
      h(repeats ? "p.fault" : "small", effect),
      form && form.fields,
      repeats &&
        h("label.pledge", h("input", { type: "checkbox", required: true }), "I have checked, and it should run."),
      field("Comment", h("input", { name: "comment" }), "Optional. It goes into the journal."),
    ],
    action: label,
    danger: !form,
    confirm: (answers) => send({ comment: answers.comment, ...(form && { value: form.read(answers) }) }),
  });
}
