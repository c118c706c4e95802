import { get, may, post } from "../api.js";
import { h } from "../dom.js";
import { PAGE, ask, badge, empty, field, heading, pager, refresh, table, toast, when } from "../parts/widgets.js";

const COLUMNS = ["Cause", "Record", ">Refused", ">Actions"];

export function lettersPage({ draw }) {
  let [letters, cursors, opened] = [[], [], ""];
  const turnTo = (pages) => ((cursors = pages), refresh());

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
        ),
        h("td.figure", when(letter.at)),
        h("td.figure", may("operate") && h("button", { onclick: () => resend(letter) }, "Send again")),
      ),
      opened === id &&
        h(
          "tr.unfolded",
          h(
            "td",
            { colspan: COLUMNS.length },
            h(
              "pre",
              `${letter.reason}\n\nkey    ${bytes(letter.key)}\nvalue  ${bytes(letter.value)}${!letter.cut ? "" : letter.value ? "…" : "(shown to operators only)"}`,
            ),
          ),
        ),
    ];
  }

  const view = () => [
    heading("Dead letters", "Records on the bus that a supervisor refused, and why."),
    h(
      "section.card",
      letters.length
        ? table("letters", COLUMNS, letters.slice(0, PAGE).map(rows))
        : empty(
            "dead-letters",
            "No dead letters",
            "A record that cannot be read, or that reuses a task's id, shows here with the reason.",
          ),
      pager(letters, cursors, turnTo),
    ),
  ];
  return {
    load: async () => (letters = await get("dead-letters", { limit: PAGE + 1, after: cursors.at(-1) })),
    view,
    seconds: 5,
  };
}

function bytes(base64) {
  const escaped = (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return base64 == null
    ? "null"
    : atob(base64)
        .slice(0, 4000)
        .replace(/[^ -~]/g, escaped);
}

function resend({ id, topic }) {
  ask({
    title: `Send ${id} again?`,
    text: `It is published on ${topic} once more. If it is refused again, it makes a new dead letter.`,
    fields: field("New task id", h("input", { name: "task_id" }), "Leave it empty to send the record as it was."),
    action: "Send again",
    confirm: ({ task_id }) =>
      post(`dead-letters/${id}/resend`, { task_id: task_id || null }).then(() => toast("Sent.")),
  });
}
