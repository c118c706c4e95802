import { decide, get, may } from "../api.js";
import { h } from "../dom.js";
import { moment, number } from "../format.js";
import { act, ask, badge, empty, heading, table, taskLink, toast, when } from "../parts/widgets.js";

const COLUMNS = ["State", "Schedule", "Next run", "Last run", ">Skipped", ">Actions"];
const IF_ONE_IS_OPEN = {
  skip: "this one is skipped",
  queue: "this one waits for it",
  replace: "that run is cancelled",
  allow: "both run at once",
};
const pathOf = (name, verb) => `schedules/${encodeURIComponent(name)}/${verb}`;

export function schedulesPage({ draw }) {
  let [schedules, opened] = [[], ""];

  function rows(schedule) {
    const { name, cron, zone, tenant, paused, changed_by, next_at, last_run, skipped, last_skipped } = schedule;
    const toggle = () => ((opened = opened === name ? "" : name), draw());
    const unfold = { onclick: toggle, "aria-expanded": `${opened === name}` };
    return [
      h(
        "tr",
        { key: name },
        h("td", paused ? badge("paused") : badge("succeeded", "Active")),
        h(
          "td.subject",
          { tabindex: -1, "data-row": true },
          h("b", name),
          h("small", [cron, zone, tenant].filter(Boolean).join(" · ")),
        ),
        h("td", paused ? ["Paused by ", h("bdi", changed_by)] : next_at ? moment(next_at) : "Never"),
        h("td", last_run ? runLink(last_run) : "–"),
        h("td.figure", skipped ? h("button.link", unfold, number(skipped)) : "0"),
        h(
          "td.figure",
          may("operate") && [
            button(paused ? "Resume" : "Pause", () => setPaused(name, !paused)),
            " ",
            button("Run now", () => trigger(schedule)),
          ],
        ),
      ),
      opened === name &&
        h("tr.unfolded", h("td", { colspan: COLUMNS.length }, last_skipped.toReversed().map(skippedRun))),
    ];
  }

  const view = () => [
    heading("Schedules", "Playbooks that run by themselves, and the runs that were skipped."),
    h(
      "section.card",
      schedules.length
        ? table("schedules", COLUMNS, schedules.map(rows))
        : empty("schedules", "No schedules", "A playbook that is declared with a schedule shows here."),
    ),
  ];
  return { load: async () => (schedules = await get("schedules")), view, seconds: 2 };
}

// With a key, Resume is a new button, so a click that was aimed at Pause does not reach it.
const button = (label, onclick) => h("button", { key: label, "data-steady": true, onclick }, label);
const runLink = (id) => h("a.mono", { href: taskLink(id) }, id.slice(id.indexOf("@") + 1));
const skippedRun = ({ at, task_id, reason }) => h("p", h("span.mono", task_id), ", ", when(at), ". ", reason);

const setPaused = (name, paused) =>
  act(async () => {
    const { outcome } = await decide(pathOf(name, paused ? "pause" : "resume"));
    if (outcome === "applied") toast(paused ? "Paused." : "Resumed.");
    else toast("Sent, but no supervisor has answered yet. It is not lost.", "review");
  });

const trigger = ({ name, overlap }) =>
  ask({
    title: `Run ${name} now?`,
    text: `This is an extra run, and the schedule keeps its times. If an earlier run is open, ${IF_ONE_IS_OPEN[overlap]}.`,
    danger: overlap === "replace",
    action: "Run now",
    confirm: async () => (location.hash = taskLink((await decide(pathOf(name, "trigger"))).task_id)),
  });
