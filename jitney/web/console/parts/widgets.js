import { h, patch } from "../dom.js";
import { ago, count, json, moment, words } from "../format.js";
import { icon } from "./icons.js";

export const PAGE = 50;
const SHOWN_CHARACTERS = 20_000;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

export const refresh = () => document.dispatchEvent(new Event("refresh"));
export const taskLink = (id) => `#/tasks/${encodeURIComponent(id)}`;
export const badge = (tone, text = words(tone)) => h("span.badge", { "data-tone": tone }, text);
export const chip = (text) => h("span.chip", text);
export const when = (at) => h("time", { title: moment(at) }, ago(at));
export const field = (name, control, hint) => h("label.field", h("span", name), control, hint && h("small", hint));
export const empty = (name, title, text) => h("div.empty", icon(name), h("h2", title), h("p", text));
export const heading = (title, text, ...actions) =>
  h("header.heading", h("div", h("h1", title), h("p", text)), actions);
export const card = (title, aside, ...body) =>
  h("section.card", { key: title }, h("header", h("h2", title), aside), body);
export const searchBox = (attributes) =>
  h(
    "label.search",
    icon("search"),
    h("input", { type: "search", "aria-label": attributes.placeholder, ...attributes }),
  );

/** Each quoted string in a right-to-left script is set apart, or it would carry the numbers beside it along. */
export const isolated = (text) =>
  RIGHT_TO_LEFT.test(text)
    ? text.split(/("(?:[^"\\]|\\.)*")/).map((part, at) => (at % 2 && RIGHT_TO_LEFT.test(part) ? h("bdi", part) : part))
    : text;

export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))),
  );

/** A heading that starts with ">" belongs to a column of numbers. Where rows are stacked, cells show their label. */
export function table(name, headings, rows) {
  const cell = (text) => h(text.startsWith(">") ? "th.figure" : "th", { scope: "col" }, text.replace(">", ""));
  for (const row of rows.flat().filter(Boolean)) {
    [...row.cells].forEach((it, at) => (it.dataset.label = headings[at].replace(">", "")));
  }
  return h("div.scroller", h(`table.${name}`, h("thead", h("tr", headings.map(cell))), h("tbody", rows)));
}

/** `items` holds one more than a page if there is another. `cursors` has the last id of each page before this. */
export function pager(items, cursors, turnTo) {
  const hasOlder = items.length > PAGE;
  return (
    (hasOlder || cursors.length > 0) &&
    h(
      "footer.pager",
      h("span", `Page ${cursors.length + 1}`),
      h("button", { disabled: !cursors.length, onclick: () => turnTo(cursors.slice(0, -1)) }, "Newer"),
      h("button", { disabled: !hasOlder, onclick: () => turnTo([...cursors, items[PAGE - 1].id]) }, "Older"),
    )
  );
}

export function code(value, { whole = false } = {}) {
  const text = json(value);
  const hidden = whole ? 0 : Math.max(0, text.length - SHOWN_CHARACTERS);
  return h(
    "pre",
    { tabindex: 0 },
    isolated(text.slice(0, text.length - hidden)),
    hidden > 0 && `\n… ${count(hidden, "more character")}`,
  );
}

export function onSubmit(handle) {
  return (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(event.currentTarget, event.submitter)));
  };
}

export function toast(text, tone = "succeeded") {
  const note = h("p.toast", { "data-tone": tone }, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "succeeded" ? 3500 : 9000);
}

/** Do something, say what went wrong if it did, and show the new state. */
export async function act(work) {
  try {
    await work();
  } catch (problem) {
    toast(problem.message, "failed");
  }
  refresh();
}

/** A form in a dialog. It stays open, with the reason, if `confirm` throws. */
export function ask({ title, text, fields, action, danger, confirm }) {
  const fault = h("p.fault", { role: "alert" });
  const button = h(danger ? "button.danger" : "button.primary", { "data-steady": true }, action);
  const onsubmit = onSubmit(async (answers) => {
    button.disabled = true;
    try {
      await confirm(answers);
      dialog.close();
      refresh();
    } catch (problem) {
      patch(fault, problem.message);
    }
    button.disabled = false;
  });
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form", { onsubmit }, h("h2", title), text && h("p", text), fields, fault, h("footer", back, button)),
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
