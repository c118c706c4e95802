import { addressed } from "../address.js";
import { decide, get, may } from "../api.js";
import { h } from "../dom.js";
import { json, spelled } from "../format.js";
import { PAGE, ask, badge, empty, field, heading, pager, refresh, table, toast, when } from "../parts/widgets.js";

const COLUMNS = ["Cause", "Record", ">Refused", ">Actions"];

export function deadLettersPage({ query, draw }) {
  const [address, change] = addressed("dead-letters", query);
  let [deadLetters, opened] = [[], ""];
  const turnTo = (after) => (change({ after }), refresh());

  function rows(letter) {
    const { id } = letter;
    const toggle = () => ((opened = opened === id ? "" : id), draw());
    return [
      h(
        "tr",
        { key: id },
        h("td", badge("failed", letter.code)),
        h(
          "td.subject",
          h("button.link", { onclick: toggle, "aria-expanded": `${opened === id}`, "data-row": true }, id),
          h("small", { title: letter.reason }, letter.reason),
          letter.resent && resending(letter.resent),
        ),
        h("td.figure", when(letter.at)),
        h(
          "td.figure",
          may("operate") && h("button", { "data-steady": true, onclick: () => resend(letter) }, "Send again"),
        ),
      ),
      opened === id && h("tr.unfolded", h("td", { colspan: COLUMNS.length }, h("pre", contents(letter)))),
    ];
  }

  const view = () => [
    heading("Dead letters", "Records on the bus that a supervisor refused, and why."),
    h(
      "section.card",
      deadLetters.length
        ? table("dead-letters", COLUMNS, deadLetters.slice(0, PAGE).map(rows))
        : empty(
            "dead-letters",
            "No dead letters",
            "A record that cannot be read, or that reuses a task's id, shows here with the reason.",
          ),
      pager(deadLetters, address.after, turnTo),
    ),
  ];
  return {
    load: async () => (deadLetters = await get("dead-letters", { limit: PAGE + 1, after: address.after.at(-1) })),
    view,
    seconds: 2,
  };
}

const resending = ({ at, by, task_id, refused_as }) =>
  h(
    "small",
    ["Sent again ", when(at), " by ", h("bdi", by), task_id && [" as task ", h("bdi", task_id)], ". "],
    refused_as && h("b.fault", `Refused again, as ${refused_as}.`),
  );

function contents({ reason, key, value, cut, message }) {
  if (!may("operate")) return reason;
  return `${spelled(reason)}\n\nkey    ${text(key)}\nvalue  ${message ? json(message) : text(value)}${cut ? "…" : ""}`;
}

/** Bytes as UTF-8 if they are that, and otherwise with all but ASCII escaped. */
function text(base64) {
  if (base64 == null) return "null";
  const bytes = atob(base64).slice(0, 4000);
  try {
    const codes = Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));
    return spelled(new TextDecoder("utf-8", { fatal: true }).decode(codes, { stream: true })); // The end may be cut.
  } catch {
    return bytes.replace(/[^ -~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
  }
}

function resend({ id, topic }) {
  ask({
    title: `Send ${id} again?`,
    text: `It is published on ${topic} once more. If it is refused again, it makes a new dead letter.`,
    fields: field(
      topic === "control" ? "Another task to send it to" : "New task id",
      h("input", { name: "task_id" }),
      "Leave it empty to send the record as it was.",
    ),
    action: "Send again",
    confirm: ({ task_id }) =>
      decide(`dead-letters/${id}/resend`, { task_id: task_id || null }).then(() =>
        toast("It is on the bus. If it is refused again, its row will say so.", "waiting"),
      ),
  });
}
