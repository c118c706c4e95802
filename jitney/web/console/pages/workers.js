import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, chip, empty, heading, table, when } from "../parts/widgets.js";

const TONES = { ready: "succeeded", draining: "review", stalled: "failed", cut_off: "failed" };

export function workersPage() {
  let workers = [];
  const view = () => [
    heading("Workers", "The processes that host agents, with their skills and load."),
    workers.map(workerCard),
    !workers.length &&
      h(
        "section.card",
        empty("workers", "No worker is running", [
          "Steps wait until one is. Start it with ",
          h("code", "jitney serve worker"),
          ".",
        ]),
      ),
  ];
  return { load: async () => (workers = await get("workers")), view, seconds: 2 };
}

function workerCard({ id, app, version, state, started_at, agents }) {
  const row = ({ name, skills, load, capacity }) =>
    h(
      "tr",
      { key: name },
      h("td", h("b", name)),
      h(
        "td",
        h(
          "div.chips",
          Object.entries(skills).map(([skill, level]) => chip([skill, h("em", level)])),
        ),
      ),
      h(
        "td.span",
        h(
          "div",
          load > 0 &&
            h("i", {
              "data-tone": load < capacity ? "running" : "review",
              style: { width: `${Math.min(100, (100 * load) / capacity)}%` },
            }),
        ),
      ),
      h("td.figure", `${load} of ${capacity}`),
    );
  return h(
    "section.card",
    { key: id },
    h(
      "header",
      h("h2", h("span.mono", id), badge(TONES[state] ?? "waiting", state)),
      h("small", `${app}, version ${version} · started `, when(started_at)),
    ),
    table("agents", ["Agent", "Skills", "Load", ">Steps"], agents.map(row)),
  );
}
