// A task's files, offered as downloads. None is ever opened as a page.

import { download } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { act, card, table } from "./widgets.js";

const MOST_LISTED = 200;
const KEPT_MILLISECONDS = 60_000;

export const isReference = (value) => ["jitney_file", "name", "media_type"].every((key) => typeof value[key] === "string");

/** The references in a value, each once. */
export function filesIn(value, found = new Map()) {
  if (value && typeof value === "object") {
    if (isReference(value)) found.set(`${value.jitney_file} ${value.name}`, value);
    else for (const part of Object.values(value)) filesIn(part, found);
  }
  return found;
}

/** `owner` has the tenant and user of the file's task. */
export async function save(file, { tenant, user }) {
  const address = URL.createObjectURL(await download(file.jitney_file, { tenant, user, name: file.name }));
  h("a", { href: address, download: file.name || "file" }).click();
  setTimeout(() => URL.revokeObjectURL(address), KEPT_MILLISECONDS);
}

export function fileCard(events, owner) {
  const files = [...filesIn(events.map((event) => event.data))];
  const row = ([key, file]) =>
    h(
      "tr",
      { key },
      h("td.subject", h("button.link", { onclick: () => act(() => save(file, owner)) }, h("bdi", file.name))),
      h("td", file.media_type),
      h("td.figure", count(Number(file.jitney_file.split("-")[1]) || 0, "byte")),
    );
  const hidden = files.length > MOST_LISTED && h("small", `The last ${MOST_LISTED} of ${count(files.length, "file")}`);
  return (
    files.length > 0 && card("Files", hidden, table("files", ["Name", "Type", ">Size"], files.slice(-MOST_LISTED).map(row)))
  );
}
