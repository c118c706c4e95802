import { addressOf } from "../address.js";
import { get, stream, taskPath } from "../api.js";
import { h } from "../dom.js";
import { count, duration, money, now, number, tokens, words } from "../format.js";
import { isFinal, taskActions } from "../parts/actions.js";
import { fileCard } from "../parts/files.js";
import { planGraph } from "../parts/graph.js";
import { icon } from "../parts/icons.js";
import { Output, outputCard } from "../parts/output.js";
import { ReviewList, reviewCard } from "../parts/review.js";
import { isBookkeeping, timeline } from "../parts/timeline.js";
import { badge, card, chip, code, facts, refresh, searchBox, table, taskLink, when } from "../parts/widgets.js";

const ROWS = 100;
const URGENCY = ["waiting", "running", "review", "failed"]; // In a long table, these come first.
const NAMED_FAILURES = 5;
const SETTLE_MILLISECONDS = 400;

export function taskPage({ id, draw, signal }) {
  const shown = { step: "", search: "", steps: ROWS, events: ROWS, everything: false };
  const [events, opened, reviews] = [[], new Set(), new ReviewList()];
  const output = new Output(id, draw);
  let [task, following, settling] = [null, null, null];

  const dataOf = (kind) => events.findLast((event) => event.kind === kind)?.data;
  const add = (news) => news.forEach((event) => event.number === events.length + 1 && events.push(event));
  const show = (change) => (Object.assign(shown, change), draw());
  const choose = (step) => show({ step: step === shown.step ? "" : step, events: ROWS });

  // A browser allows few connections to one server, so a tab that is out of sight holds none.
  const letGo = () => (following?.abort(), output.letGo());
  document.addEventListener("visibilitychange", letGo, { signal });
  signal.addEventListener("abort", letGo);

  function hear(news) {
    add(news);
    if (news.length) settling ??= setTimeout(() => ((settling = null), refresh()), SETTLE_MILLISECONDS);
  }

  async function load() {
    const [status, open] = await Promise.all([get(taskPath(id)), get("reviews", { task_id: id })]);
    task = status;
    reviews.update(open);
    if (isFinal(task.state) && !open.length) reviews.keep(() => false); // No other card is left to take their place.
    if (!signal.aborted && !document.hidden) output.follow();
    if (following || signal.aborted) return;
    add(await get(taskPath(id, "/journal"), { after: events.length }));
    if (isFinal(task.state) || signal.aborted) return;
    following = new AbortController();
    // However the stream ends, the next load reads what it missed.
    stream(taskPath(id, `/events?after=${events.length}`), following.signal, hear)
      .catch(() => {})
      .finally(() => (following = null));
  }

  function summary(request) {
    const labels = Object.entries(task.labels).map(([key, value]) => chip(`${key}=${value}`));
    return facts({
      Playbook: task.playbook,
      Tenant: task.tenant,
      Key: task.key,
      "Key held by":
        task.awaits_key && task.key_holder && h("a.mono", { href: taskLink(task.key_holder) }, task.key_holder),
      User: request.user,
      Priority: `${task.priority}`,
      Admitted: task.admitted_at && when(task.admitted_at),
      Duration: task.admitted_at && duration((task.ended_at ?? now()) - task.admitted_at),
      Tokens: number(tokens(task.usage)),
      Cost: task.usage.money ? money(task.usage.money) : "–",
      Labels: labels.length > 0 && labels,
      "Retry of": request.retry_of && h("a.mono", { href: taskLink(request.retry_of) }, request.retry_of),
    });
  }

  /** A test for the ids of the chosen step and of all that it made. */
  function withinChosen() {
    const parents = new Map(task.steps.map((step) => [step.id, step.parent]));
    const within = (step) => step && (step === shown.step || within(parents.get(step)));
    return within;
  }

  /** The outcome that the task will have once its writes are undone. Its state meanwhile may be "review". */
  const fixedOutcome = () => !isFinal(task.state) && dataOf("undoing")?.outcome;

  function awaitedSignals() {
    const open = new Map();
    for (const { kind, data } of events) {
      if (kind === "wait_began") open.set(`${data?.step} ${data?.wait}`, Object.values(data?.options ?? {}));
      if (kind === "wait_ended") open.delete(`${data?.step} ${data?.wait}`);
    }
    return [...open.values()].flat().filter((option) => option.for === "signal");
  }

  function notices() {
    const banner = (tone, title, ...text) => h("p.banner", { "data-tone": tone }, h("b", title), h("span", text));
    const link = (step) => h("button.link", { onclick: () => choose(step.id) }, step.id);
    // A parent fails because its items do, so the items are the ones to name.
    const failed = task.steps.filter((step) => step.state === "failed");
    const parents = new Set(failed.map((step) => step.parent));
    const causes = failed.filter((step) => !parents.has(step.id));
    const named = causes.slice(0, NAMED_FAILURES).map((step, at) => [at > 0 && ", ", link(step)]);
    const others = causes.length > NAMED_FAILURES && ` and ${number(causes.length - NAMED_FAILURES)} more`;
    const failures = causes.length > 0 && [causes.length > 1 ? "Steps " : "Step ", named, others, " failed: "];
    const isAsking = task.state === "review" && reviews.all.some((review) => !review.settled);
    const hasFailed = task.state === "failed";
    const outcome = fixedOutcome();
    return [
      outcome &&
        banner("undoing", "Undoing", `Then it ends as ${outcome.state}. `, failures, h("bdi", outcome.message)),
      task.reason &&
        !isAsking &&
        banner(task.state, outcome ? "Now" : words(task.code || task.state), hasFailed && failures, h("bdi", task.reason)),
      failures && !hasFailed && !outcome && banner("review", "Failed in part", failures, h("bdi", causes[0].reason)),
      task.degraded.map((way) => banner("review", "Degraded", way)),
    ];
  }

  function stepTable() {
    const within = withinChosen();
    const matches = (step) =>
      [step.id, step.state, step.agent, step.needs].join(" ").toLowerCase().includes(shown.search);
    const hasParts = task.steps.some((step) => shown.step && step.parent === shown.step);
    const steps = task.steps.filter((step) => matches(step) && (!hasParts || within(step.id)));
    if (steps.length > ROWS) steps.sort((a, b) => URGENCY.indexOf(b.state) - URGENCY.indexOf(a.state));
    const end = task.ended_at ?? now();
    const share = (seconds) => `${(100 * seconds) / (end - task.admitted_at || 1)}%`;
    const row = (step) => {
      const seconds = step.started_at && (step.ended_at ?? end) - step.started_at;
      const style = { left: `min(${share(step.started_at - task.admitted_at)}, 100% - 3px)`, width: share(seconds) };
      return h(
        "tr",
        { key: step.id, "data-chosen": step.id === shown.step },
        h(
          "td.subject",
          h("button.link", { onclick: () => choose(step.id) }, step.id),
          step.state !== "review" && step.reason && h("small", { title: step.reason }, step.reason),
        ),
        h("td", badge(step.state)),
        h("td", { title: step.worker }, step.agent, step.attempt > 1 && h("small", ` ×${step.attempt}`)),
        h("td.span", h("div", step.started_at && h("i", { "data-tone": step.state, style }))),
        h("td.figure", duration(seconds)),
      );
    };
    const search =
      task.steps.length > 10 &&
      searchBox({
        placeholder: "Filter steps",
        oninput: (event) => show({ search: event.target.value.toLowerCase() }),
      });
    return card(
      "Steps",
      search,
      table("steps", ["Step", "State", "Agent", "When", ">Took"], steps.slice(0, shown.steps).map(row)),
      more(steps.length - shown.steps, "more step", () => show({ steps: shown.steps + 2 * ROWS })),
    );
  }

  function journal() {
    const within = withinChosen();
    const isFailure = (event) => event.kind === "step_failed";
    const isChosen = (event) => event.data?.step === shown.step || (isFailure(event) && within(event.data?.step));
    const wanted = events.filter(
      (event) => (shown.everything || !isBookkeeping(event)) && (!shown.step || isChosen(event)),
    );
    const earlierFailures = wanted.slice(0, -shown.events).filter(isFailure).slice(0, ROWS);
    const listed = [...earlierFailures, ...wanted.slice(-shown.events)];
    const controls = [
      shown.step && h("button", { onclick: () => choose(shown.step) }, `step: ${shown.step}`, icon("cancel")),
      h(
        "label.check",
        h("input", { type: "checkbox", onchange: (event) => show({ everything: event.target.checked }) }),
        "Every event",
      ),
    ];
    return card(
      "Timeline",
      controls,
      more(wanted.length - listed.length, "earlier event", () => show({ events: shown.events + 2 * ROWS })),
      wanted.length ? timeline(listed, opened, draw) : h("p.hint", "Nothing has happened here yet."),
    );
  }

  function view() {
    const [request, ended] = [dataOf("admitted")?.request ?? {}, dataOf("ended")];
    const tally = [...Map.groupBy(task.steps, (step) => step.state)].map(
      ([state, steps]) => `${number(steps.length)} ${state}`,
    );
    return [
      h(
        "nav.crumbs",
        { "aria-label": "Breadcrumb" },
        h("a", { href: addressOf("tasks") }, "Tasks"),
        "/",
        h("span.mono", id),
      ),
      h(
        "header.heading",
        h("div.titled", h("h1", { dir: "auto" }, task.text || task.playbook || id), badge(task.state)),
        taskActions({ ...task, undoing: fixedOutcome(), awaited: awaitedSignals() }),
      ),
      summary(request),
      notices(),
      reviews.all.map(reviewCard),
      ended?.state === "succeeded" &&
        card("Result", null, typeof ended.value === "string" ? h("p.prose", ended.value) : code(ended.value)),
      outputCard(output, ended?.value),
      fileCard(events, request),
      task.steps.length > 0 && card("Plan", h("small", tally.join(" · ")), planGraph(task.steps, shown.step, choose)),
      h("div.halves", h("div", task.steps.length > 0 && stepTable(), card("Request", null, code(request))), journal()),
    ];
  }

  return { load, view, seconds: 3 };
}

const more = (hidden, noun, onclick) => hidden > 0 && h("button.more", { onclick }, count(hidden, noun));
