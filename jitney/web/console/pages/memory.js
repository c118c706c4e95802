import { post, session } from "../api.js";
import { h } from "../dom.js";
import { act, chip, empty, heading, onSubmit, searchBox, when } from "../parts/widgets.js";

export function memoryPage() {
  let found = null;
  const onsubmit = onSubmit(({ query, tenant, scope }) =>
    act(async () => (found = await post("memory/recall", { query, scope: scope || null, k: 20 }, { tenant }))),
  );
  const input = (name, label, placeholder) => h("input", { name, "aria-label": label, placeholder });
  const view = () => [
    heading("Memory", "Search long-term memory as an agent would."),
    found?.degraded &&
      h("p.banner", { "data-tone": "review" }, "Part of the search is down, so better matches may exist."),
    h(
      "section.card",
      h(
        "form.toolbar.recall",
        { onsubmit },
        searchBox({ name: "query", placeholder: "What would an agent ask?", required: true }),
        session.tenant == null && input("tenant", "Tenant", "No tenant"),
        input("scope", "Scope", "Any scope"),
        h("button.primary", "Search"),
      ),
      found?.hits.length
        ? h("ol.hits", found.hits.map(hit))
        : found
          ? empty(
              "search",
              "Nothing was recalled",
              "Each tenant has a memory of its own. Check the tenant and the scope.",
            )
          : empty(
              "memory",
              "Ask a question",
              "Matches are ranked by meaning and by words, and each says what made its score.",
            ),
    ),
  ];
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
