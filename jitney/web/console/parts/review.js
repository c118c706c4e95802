import { may } from "../api.js";
import { h } from "../dom.js";
import { duration, now } from "../format.js";
import { readJson, signal } from "./actions.js";
import { act, ask, badge, chip, code, field, taskLink, when } from "./widgets.js";

// The title of each kind, and what giving a value is called, if it takes one.
const KINDS = {
  confirm: ["Confirmation"],
  approval: ["Approval"],
  in_doubt: ["Write in doubt", "Give its result"],
  strayed: ["Strayed run", "Give its result"],
  result: ["Result to check", "Correct it"],
  question: ["Question", "Answer"],
  feedback: ["Low score"],
};

export function reviewCard({ id, task_id, step, tenant, question, opened_at, expires_at }) {
  const [title, give] = KINDS[question.kind] ?? [question.kind, "Answer"];
  const type = question.returns?.type;
  const needsValue = question.kind === "question" && question.returns && type !== "boolean";
  const settle = (body, done) => signal(task_id, `reviews/${id}`, body, done);
  const comment = () => field("Comment", h("input", { name: "comment" }), "Optional. It goes into the journal.");
  // The next review slides under the pointer, where the second half of a double click would approve it unread.
  const approve = (event) => event.detail > 1 || act(() => settle({ verdict: "approved" }, "Approved."));
  const reject = () =>
    ask({
      title: "Reject",
      text: question.text,
      fields: comment(),
      action: "Reject",
      danger: true,
      confirm: (form) => settle({ ...form, verdict: "rejected" }, "Rejected."),
    });
  const answer = () =>
    ask({
      title: give,
      text: question.text,
      fields: [
        field(
          "Value",
          h("textarea.mono", { name: "value", rows: 4, required: true }),
          type === "string"
            ? "As text."
            : `As JSON${question.returns ? ` that fits ${JSON.stringify(question.returns)}` : ""}.`,
        ),
        comment(),
      ],
      action: "Send",
      confirm: (form) =>
        settle(
          { ...form, verdict: "answered", value: type === "string" ? form.value : readJson("value", form.value) },
          "Answered.",
        ),
    });
  const part = (name, value) => value !== undefined && h("div", h("h3", name), code(value, { whole: true }));

  return h(
    "article.card.review",
    { key: id, "aria-label": `${title} for ${task_id}` },
    h(
      "header",
      badge("review", title),
      h("a.mono", { href: taskLink(task_id), "data-row": true }, task_id),
      step && chip(`step ${step}`),
      tenant && chip(`tenant ${tenant}`),
      question.queue && chip(`queue ${question.queue}`),
      h("small", when(opened_at), ` · expires in ${duration(expires_at - now())}`),
    ),
    h("p", question.text),
    question.reason && h("small", question.reason),
    part(question.tool ? ["Arguments of ", h("code", question.tool)] : "Arguments", question.arguments),
    part("Result", question.result),
    may(question.kind === "confirm" ? "submit" : "operate") &&
      h(
        "div.actions",
        !needsValue && h("button.primary", { onclick: approve }, "Approve"),
        give && h(needsValue ? "button.primary" : "button", { onclick: answer }, give),
        h("button", { onclick: reject }, "Reject"),
      ),
  );
}
