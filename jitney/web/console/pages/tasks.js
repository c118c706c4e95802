import { addressed } from "../address.js";
import { get, may, session } from "../api.js";
import { h } from "../dom.js";
import { duration, now, number } from "../format.js";
import { newTask, taskActions } from "../parts/actions.js";
import { charts } from "../parts/charts.js";
import { icon } from "../parts/icons.js";
import { PAGE, badge, empty, heading, pager, refresh, searchBox, table, taskLink, when } from "../parts/widgets.js";

const CHART_SECONDS = 4;
const PERIODS = { "5 min": 300, "1 hour": 3600, "24 hours": 86400, "7 days": 604800 };
const TABS = {
  All: [],
  Running: ["planning", "running", "undoing"],
  Waiting: ["waiting"],
  Review: ["review"],
  Paused: ["paused"],
  Succeeded: ["succeeded"],
  Failed: ["failed", "refused"],
  Cancelled: ["cancelled"],
};

export function tasksPage({ query }) {
  const [filter, change] = addressed("tasks", query);
  let [tasks, activity, chartedAt] = [[], null, 0];
  const tab = () => (filter.tab in TABS ? filter.tab : "All");
  const period = () => (filter.period in PERIODS ? filter.period : "1 hour");

  function narrow(changes) {
    change(changes);
    if (!("search" in changes)) chartedAt = 0;
    turnTo([]);
  }

  function turnTo(after) {
    change({ after });
    refresh();
  }

  async function load() {
    const { search, tenant, playbook } = filter;
    const found = await get("tasks", {
      state: TABS[tab()],
      search,
      tenant,
      playbook,
      limit: PAGE + 1,
      after: filter.after.at(-1),
    });
    // While the pointer is on a row's buttons, the rows are brought up to date but keep their places.
    const isAimedAt = matchMedia("(hover: hover)").matches && document.querySelector(".tasks .actions:hover");
    tasks = isAimedAt ? tasks.map((task) => found.find(({ id }) => id === task.id) ?? task) : found;
    if (now() - chartedAt > CHART_SECONDS) {
      chartedAt = now();
      activity = await get("activity", { tenant, seconds: PERIODS[period()] });
    }
  }

  function tabButton([name, states]) {
    const total = Object.entries(activity.states).reduce(
      (sum, [state, n]) => sum + (name === "All" || states.includes(state) ? n : 0),
      0,
    );
    return h(
      "button",
      { "aria-pressed": `${name === tab()}`, onclick: () => narrow({ tab: name }) },
      name,
      h("span", number(total)),
    );
  }

  function row(task) {
    const only = (name) =>
      task[name] &&
      h("button.link", { title: `Only this ${name}`, onclick: () => narrow({ [name]: task[name] }) }, task[name]);
    return h(
      "tr",
      { key: task.id },
      h("td", badge(task.state)),
      h(
        "td.subject",
        h(
          "a",
          { href: taskLink(task.id), "data-row": true },
          h("bdi", task.text || task.playbook || task.id),
          h("small.mono", task.id, task.error_code && task.state !== "cancelled" && h("em", task.error_code)),
        ),
      ),
      h("td", only("playbook")),
      session.tenant == null && h("td", only("tenant")),
      h("td.figure", task.priority ?? 0),
      h("td.figure", when(task.admitted_at)),
      h("td.figure", duration((task.ended_at ?? now()) - task.admitted_at)),
      h("td", taskActions(task, { compact: true })),
    );
  }

  function view() {
    const narrowed = tab() !== "All" || filter.search || filter.tenant || filter.playbook;
    const lift = (name) =>
      filter[name] &&
      h("button", { onclick: () => narrow({ [name]: "" }) }, `${name}: ${filter[name]}`, icon("cancel"));
    const columns = [
      "State",
      "Task",
      "Playbook",
      session.tenant == null && "Tenant",
      ">Priority",
      ">Admitted",
      ">Duration",
      ">Actions",
    ];
    return [
      heading(
        "Tasks",
        "Everything the crew has been asked to do, as it happens.",
        h(
          "div.segments",
          { role: "group", "aria-label": "Period of the charts" },
          Object.keys(PERIODS).map((name) =>
            h("button", { "aria-pressed": `${name === period()}`, onclick: () => narrow({ period: name }) }, name),
          ),
        ),
        may("submit") && h("button.primary", { onclick: newTask }, icon("plus"), "New task"),
      ),
      activity && charts(activity, period()),
      h(
        "section.card",
        h(
          "div.toolbar",
          h("div.tabs", { role: "group", "aria-label": "State" }, activity && Object.entries(TABS).map(tabButton)),
          lift("tenant"),
          lift("playbook"),
          searchBox({
            placeholder: "Search tasks",
            value: filter.search,
            maxlength: 200,
            oninput: (event) => narrow({ search: event.target.value }),
          }),
        ),
        tasks.length > 0
          ? table("tasks", columns.filter(Boolean), tasks.slice(0, PAGE).map(row))
          : narrowed
            ? empty(
                "search",
                "No task matches",
                "Search looks at ids, labels, playbooks, tenants, error codes and the start of each request.",
              )
            : empty("tasks", "No tasks yet", [
                "Press New task, or run ",
                h("code", "jitney submit"),
                ". Tasks show here once a supervisor has read them.",
              ]),
        pager(tasks, filter.after, turnTo),
      ),
    ];
  }

  return { load, view, seconds: 1.5 };
}
