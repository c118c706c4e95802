// What a person can do to a task, from the list or from its own page.

import { decide, may, post, session, taskPath } from "../api.js";
import { h } from "../dom.js";
import { readJson, valueForm } from "./answers.js";
import { icon } from "./icons.js";
import { act, ask, field, taskLink, toast } from "./widgets.js";

const ANY_OR_NOTHING = { anyOf: [{}, { type: "null" }] };
const NOT_YET = {
  already_finished: "Too late: it was already settled.",
  unknown_so_far: "No supervisor has read this task yet. The signal is kept for it.",
  pending: "Sent, but no supervisor has answered yet. It is not lost.",
};

export async function signal(id, verb, body, done) {
  const { outcome } = await decide(taskPath(id, `/${verb}`), body);
  toast(NOT_YET[outcome] ?? done, outcome === "applied" ? "succeeded" : "review");
  return outcome;
}

const reason = () => field("Reason", h("input", { name: "reason" }), "Optional. It goes into the journal.");

const ACTIONS = {
  Pause: ({ id }) => act(() => signal(id, "pause", {}, "Paused.")),
  Resume: ({ id }) => act(() => signal(id, "resume", {}, "Resumed.")),
  Retry: ({ id }) => act(async () => (location.hash = taskLink((await decide(taskPath(id, "/retry"))).task_id))),
  Cancel: ({ id }) =>
    ask({
      title: `Cancel ${id}?`,
      text: "Work under way is interrupted. Writes that have an undo are undone, and the others stay made.",
      fields: [
        reason(),
        field(
          "Writes that have an undo",
          h(
            "select",
            { name: "writes" },
            h("option", { value: "undo" }, "Undo them"),
            h("option", { value: "keep" }, "Leave them standing"),
          ),
        ),
      ],
      action: "Cancel the task",
      danger: true,
      confirm: ({ writes, ...form }) => signal(id, "cancel", { ...form, undo: writes !== "keep" }, "Cancelled."),
    }),
  Priority: ({ id, priority = 0 }) =>
    ask({
      title: `Priority of ${id}`,
      fields: [field("Priority", priorityInput(priority), "From −100 to 100. Higher runs first."), reason()],
      action: "Set priority",
      confirm: (form) => signal(id, "priority", { ...form, priority: +form.priority }, `Priority is ${form.priority}.`),
    }),
  Signal: askForSignal,
  Feedback: ({ id }) =>
    ask({
      title: "How good was the outcome?",
      fields: [
        field(
          "Score",
          h("input", { name: "score", type: "number", min: 0, max: 1, step: "any", required: true }),
          "From 0 (worst) to 1 (best).",
        ),
        field("Comment", h("textarea", { name: "comment", rows: 3 })),
      ],
      action: "Send feedback",
      confirm: (form) => signal(id, "feedback", { ...form, score: +form.score }, "Feedback recorded."),
    }),
};

/** `awaited` has the name and type of each signal that the task waits for. The value's form follows the name. */
function askForSignal({ id, awaited = [] }) {
  const fields = h("div.fields");
  let [fitted, form] = [null, null];
  function fit(name) {
    const returns = awaited.find((it) => it.name === name)?.returns ?? ANY_OR_NOTHING;
    if (returns === fitted) return;
    [fitted, form] = [returns, valueForm({ returns })];
    fields.replaceChildren(...form.fields);
  }
  const names = [...new Set(awaited.map((it) => it.name))];
  const value = names.length === 1 ? names[0] : "";
  fit(value);
  ask({
    title: `Send ${id} a signal`,
    fields: [
      field(
        "Name",
        h("input", { name: "name", value, required: true, oninput: (event) => fit(event.target.value) }),
        names.length ? `The task waits for ${names.join(" or ")}.` : "It is kept until the task waits for it.",
      ),
      fields,
    ],
    action: "Send the signal",
    confirm: (answers) => signal(id, "send", { name: answers.name, value: form.read(answers) }, "Signal sent."),
  });
}

const priorityInput = (value) =>
  h("input", { name: "priority", type: "number", min: -100, max: 100, value, required: true });

export const isFinal = (state) => ["succeeded", "failed", "cancelled", "refused", "erased"].includes(state);

export function taskActions(task, { compact = false } = {}) {
  const names = isFinal(task.state)
    ? may("submit") && task.state !== "erased" && [!compact && "Feedback", task.state !== "succeeded" && "Retry"]
    : may("operate") &&
      !(task.undoing || task.state === "undoing") && [
        task.state === "paused" ? "Resume" : "Pause",
        "Priority",
        !compact && "Signal",
        "Cancel",
      ];
  const button = (name) =>
    h(
      compact ? "button.plain" : "button",
      {
        key: name,
        "data-steady": true,
        title: compact && name,
        "aria-label": compact && `${name} ${task.id}`,
        onclick: () => ACTIONS[name](task),
      },
      icon(name.toLowerCase()),
      !compact && name,
    );
  return h("div.actions", (names || []).filter(Boolean).map(button));
}

export function newTask() {
  const input = (name) => h("input", { name });
  // Fixed now, so that sending the form again after a lost answer makes no second task.
  const id = Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );
  ask({
    title: "New task",
    fields: [
      field(
        "Request",
        h("textarea", { name: "text", rows: 3 }),
        "In plain words. It is routed to a playbook, unless you name one.",
      ),
      h("div.pair", field("Playbook", input("playbook")), field("Skills", input("skills"))),
      field("Parameters", h("textarea.mono", { name: "parameters", rows: 2, placeholder: "{}" })),
      h("div.pair", field("Priority", priorityInput(0)), session.tenant == null && field("Tenant", input("tenant"))),
    ],
    action: "Submit",
    async confirm(form) {
      const parameters = readJson("parameters", form.parameters.trim() || "{}");
      await post("tasks", { ...form, task_id: id, skills: form.skills || null, priority: +form.priority, parameters });
      location.hash = taskLink(id);
    },
  });
}
