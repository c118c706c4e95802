import { decide, get, may } from "../api.js";
import { h } from "../dom.js";
import { moment, number } from "../format.js";
import { act, ask, badge, empty, heading, table, taskLink, toast, when } from "../parts/widgets.js";

const COLUMNS = ["State", "Schedule", "Next run", "Last run", ">Skipped", ">Actions"];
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
        h("td.subject", h("b", name), h("small", [cron, zone, tenant].filter(Boolean).join(" · "))),
        h("td", paused ? ["Paused by ", h("bdi", changed_by)] : next_at ? moment(next_at) : "Never"),
        h("td", last_run ? h("a.mono", { href: taskLink(last_run) }, last_run.slice(last_run.indexOf("@") + 1)) : "–"),
        h("td.figure", skipped ? h("button.link", unfold, number(skipped)) : "0"),
        h(
          "td.figure",
          may("operate") && [
            h("button", { "data-steady": true, onclick: () => setPaused(name, !paused) }, paused ? "Resume" : "Pause"),
            " ",
            h("button", { "data-steady": true, onclick: () => trigger(name) }, "Run now"),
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

const skippedRun = ({ at, task_id, reason }) => h("p", h("span.mono", task_id), ", ", when(at), ". ", reason);

const setPaused = (name, paused) =>
  act(async () => {
    const { outcome } = await decide(pathOf(name, paused ? "pause" : "resume"));
    if (outcome === "applied") toast(paused ? "Paused." : "Resumed.");
    else toast("Sent, but no supervisor has answered yet. It is not lost.", "review");
  });

const trigger = (name) =>
  ask({
    title: `Run ${name} now?`,
    text: "This is an extra run. The schedule keeps its times.",
    action: "Run now",
    confirm: async () => (location.hash = taskLink((await decide(pathOf(name, "trigger"))).task_id)),
  });
