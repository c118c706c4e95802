// The address holds what a list shows (its search, filters and page), so Back, a reload and a link all return to it.

import { queryOf } from "./api.js";

const latest = new Map();

/** The list as it was last seen. */
export const addressOf = (path) => latest.get(path) ?? `#/${path}`;

/** The fields of a page's address, and a function that changes them. `after` holds the last id of each earlier page. */
export function addressed(path, query) {
  const fields = { ...Object.fromEntries(query), after: query.getAll("after") };
  const note = () => latest.set(path, `#/${path}${queryOf(fields)}`);
  note();
  function change(changes) {
    Object.assign(fields, changes);
    note();
    history.replaceState(null, "", addressOf(path));
  }
  return [fields, change];
}
