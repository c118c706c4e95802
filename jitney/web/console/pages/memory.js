import { addressed } from "../address.js";
import { post, session } from "../api.js";
import { h } from "../dom.js";
import { chip, empty, heading, onSubmit, searchBox, when } from "../parts/widgets.js";

export function memoryPage({ query, draw }) {
  const [address, change] = addressed("memory", query);
  let current = null; // The search that is shown. An answer to any earlier one goes unseen.

  async function search() {
    const { query, tenant, scope } = address;
    const mine = (current = { tenant: session.tenant ?? tenant });
    draw();
    try {
      mine.found = await post("memory/recall", { query, scope: scope || null, k: 20 }, { tenant });
    } catch (problem) {
      mine.fault = problem.message;
    }
    draw();
  }

  const onsubmit = onSubmit((form) => (change(form), search()));
  const forget = () => ((current = null), draw());
  const input = (name, label, placeholder) =>
    h("input", { name, "aria-label": label, placeholder, value: address[name], oninput: forget });

  function results() {
    if (!current)
      return empty(
        "memory",
        "Ask a question",
        "Matches are ranked by meaning and by words, and each says what made its score.",
      );
    const { tenant, found, fault } = current;
    if (fault) return empty("warning", "The search failed", fault);
    if (!found) return h("p.hint", "Searching…");
    if (!found.hits.length)
      return empty(
        "search",
        "Nothing was recalled",
        "Each tenant has a memory of its own. Check the tenant and the scope.",
      );
    const owner = tenant ? ["tenant ", h("b", tenant)] : "tasks with no tenant";
    return [h("p.hint", "From the memory of ", owner), h("ol.hits", found.hits.map(hit))];
  }

  const view = () => [
    heading("Memory", "Search long-term memory as an agent would."),
    current?.found?.degraded &&
      h("p.banner", { "data-tone": "review" }, "Part of the search is down, so better matches may exist."),
    h(
      "section.card",
      h(
        "form.toolbar.recall",
        { onsubmit },
        searchBox({ name: "query", placeholder: "What would an agent ask?", value: address.query, required: true }),
        session.tenant == null && input("tenant", "Tenant", "No tenant"),
        input("scope", "Scope", "Any scope"),
        h("button.primary", "Search"),
      ),
      results(),
    ),
  ];
  if (address.query) queueMicrotask(search); // Once the frame holds this page, since `search` draws it.
  return { load() {}, view, seconds: 3600 };
}

function hit({ id, text, kind, scope, key, source, at, confidence, score, why }) {
  const tags = [
    kind,
    scope && `scope ${scope}`,
    key && `key ${key}`,
    source && `from ${source}`,
    `confidence ${confidence.toFixed(2)}`,
  ];
  return h(
    "li",
    { key: id },
    h(
      "div",
      h("p", { dir: "auto" }, text),
      h("div.chips", tags.filter(Boolean).map(chip), h("small", when(Date.parse(at) / 1000))),
    ),
    h(
      "div.figure",
      h("b", score.toFixed(2)),
      Object.entries(why).map(([name, part]) => Math.abs(part) >= 0.005 && h("small", `${name} ${part.toFixed(2)}`)),
    ),
  );
}
