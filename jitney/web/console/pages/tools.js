import { addressed } from "../address.js";
import { decider, get, may, post } from "../api.js";
import { h } from "../dom.js";
import { duration, number, words } from "../format.js";
import { ask, badge, chip, code, empty, field, heading, searchBox, table, toast } from "../parts/widgets.js";

const BREAKERS = { closed: ["succeeded", "Closed"], half_open: ["review", "Half open"], open: ["failed", "Open"] };
const SWITCHES = { on: "succeeded", fallback: "review", off: "failed" };
const COLUMNS = ["Tool", "Effect", "Breaker", ">Recent tries", ">Failed", ">Median", ">p99", ">Timeout", ">Switch"];

export function toolsPage({ query, draw }) {
  const [address, change] = addressed("tools", query);
  let [tools, opened] = [[], ""];

  function rows(tool) {
    const { name, contract } = tool;
    const toggle = () => ((opened = opened === name ? "" : name), draw());
    return [
      h(
        "tr",
        { key: name },
        h(
          "td.subject",
          h("button.link", { onclick: toggle, "aria-expanded": `${opened === name}`, "data-row": true }, name),
          h("small", contract.description),
        ),
        h("td", chip(contract.effect)),
        h("td", badge(...BREAKERS[tool.breaker])),
        [
          number(tool.tries),
          number(tool.failures),
          ...[tool.p50_seconds, tool.p99_seconds, tool.timeout_seconds].map(duration),
        ].map((text) => h("td.figure", text)),
        h(
          "td.figure",
          badge(SWITCHES[tool.switch], words(tool.switch)),
          may("operate") && h("button", { "aria-label": `Switch ${name}`, onclick: () => turn(tool) }, "Switch…"),
        ),
      ),
      opened === name && h("tr.unfolded", h("td", { colspan: COLUMNS.length }, code(contract))),
    ];
  }

  function view() {
    const found = tools.filter(({ name, contract }) =>
      `${name} ${contract.description}`.toLowerCase().includes(address.search?.toLowerCase() ?? ""),
    );
    const oninput = (event) => (change({ search: event.target.value }), draw());
    return [
      heading(
        "Tools",
        "What agents can call, and how each is holding up.",
        searchBox({ placeholder: "Search tools", value: address.search, oninput }),
      ),
      h(
        "section.card",
        found.length
          ? table("tools", COLUMNS, found.map(rows))
          : empty("tools", tools.length ? "No tool matches" : "No tools", [
              "An app declares one with ",
              h("code", "@app.tool"),
              ".",
            ]),
      ),
    ];
  }

  return { load: async () => (tools = await get("tools")), view, seconds: 3 };
}

function turn({ name, contract, switch: current }) {
  const positions = ["on", contract.fallback && "fallback", "off"].filter(Boolean);
  ask({
    title: `Switch ${name}`,
    text: "It holds for every task and tenant until it is switched again. Switching it on also closes its breaker.",
    fields: field(
      "Position",
      h(
        "select",
        { name: "position" },
        positions.map((it) => h("option", { selected: it === current }, it)),
      ),
    ),
    action: "Switch",
    confirm: ({ position }) =>
      post("tools/switch", { tool: name, position }, { user: decider() }).then(() =>
        toast(`${name} is switched to ${position}.`),
      ),
  });
}
