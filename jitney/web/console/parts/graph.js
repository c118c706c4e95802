// A plan, from left to right. One too large to read is a map of squares, with the chosen step among its neighbours.

import { h } from "../dom.js";
import { count, duration, number, words } from "../format.js";

const MOST_NODES = 40;
const MOST_NEIGHBOURS = 6;
const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [196, 58, 56, 14];

export function planGraph(steps, chosen, choose) {
  const top = steps.filter((step) => !step.parent);
  const children = Map.groupBy(steps, (step) => step.parent);
  const draw = (some) => layered(some, children, chosen, choose);
  if (top.length <= MOST_NODES) return draw(top);

  const square = (step) =>
    h("button", {
      "data-tone": step.state,
      title: `${step.id}: ${step.state}`,
      tabindex: -1,
      "aria-pressed": `${step.id === chosen}`,
      onclick: () => choose(step.id),
    });
  const centre = top.find((step) => step.id === chosen);
  const near = (test) => top.filter(test).slice(0, MOST_NEIGHBOURS);
  return [
    h("div.map", top.map(square)),
    centre
      ? draw([
          ...near((step) => centre.after.includes(step.id)),
          centre,
          ...near((step) => step.after.includes(chosen)),
        ])
      : h("p.hint", "Each square is a step. Choose one to see what comes before and after it."),
  ];
}

function layered(steps, children, chosen, choose) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const before = (step) => step.after.filter((id) => byId.has(id));
  const depths = new Map();
  const depth = (step) =>
    depths.get(step.id) ??
    depths.set(step.id, Math.max(-1, ...before(step).map((id) => depth(byId.get(id)))) + 1).get(step.id);
  const columns = [];
  for (const step of steps) (columns[depth(step)] ??= []).push(step);

  const rows = Math.max(...columns.map((column) => column.length));
  const places = new Map();
  const pull = (step) => before(step).reduce((sum, id) => sum + places.get(id).y, 0) / (before(step).length || 1);
  columns.forEach((column, x) => {
    column.sort((a, b) => pull(a) - pull(b)); // Level with what feeds it, so that fewer edges cross.
    const first = (rows - column.length) / 2;
    column.forEach((step, y) => places.set(step.id, { x: x * (WIDTH + GAP_X), y: (first + y) * (HEIGHT + GAP_Y) }));
  });

  const edge = (fromId, toId) => {
    const [from, to] = [places.get(fromId), places.get(toId)];
    const [x1, y1, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
    // An edge that skips columns runs along the nearest line that no step in them stands on.
    const between = [...places.values()].filter(({ x }) => from.x < x && x < to.x);
    const lanes = [y1, ...between.flatMap(({ y }) => [y - GAP_Y / 2, y + HEIGHT + GAP_Y / 2])];
    const [lane] = lanes
      .filter((lane) => between.every(({ y }) => lane < y || lane > y + HEIGHT))
      .sort((a, b) => Math.abs(a - y1) - Math.abs(b - y1));
    const bend = (x, from, to) => `C${x + GAP_X / 2} ${from} ${x + GAP_X / 2 - 8} ${to} ${x + GAP_X - 2} ${to}`;
    const line = between.length
      ? `${bend(x1, y1, lane)}H${to.x - GAP_X}${bend(to.x - GAP_X, lane, y2)}`
      : bend(x1, y1, y2);
    return h("path", { d: `M${x1} ${y1}${line}m-5 -4l5 4l-5 4`, "data-chosen": chosen === fromId || chosen === toId });
  };
  const node = (step) => {
    const { x, y } = places.get(step.id);
    const parts = children.get(step.id);
    const done = parts?.filter((part) => part.state === "succeeded").length;
    const failed = parts?.filter((part) => part.state === "failed").length;
    const progress = parts && `${number(done)} of ${count(parts.length, "step")} done`;
    const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    return h(
      "button.node",
      {
        key: step.id,
        style,
        "data-tone": failed && step.state === "succeeded" ? "review" : step.state,
        title: step.reason || step.id,
        "aria-pressed": `${step.id === chosen}`,
        onclick: () => choose(step.id),
      },
      h(
        "span",
        h("b", step.id),
        h(
          "em",
          step.state === "succeeded" && step.started_at ? duration(step.ended_at - step.started_at) : words(step.state),
        ),
      ),
      h("small", failed ? `${number(failed)} of ${count(parts.length, "step")} failed` : (progress ?? step.needs)),
    );
  };
  const size = {
    width: `${columns.length * (WIDTH + GAP_X) - GAP_X}px`,
    height: `${rows * (HEIGHT + GAP_Y) - GAP_Y}px`,
  };
  return h(
    "div.graph",
    h(
      "div",
      { style: size },
      h(
        "svg",
        { "aria-hidden": "true" },
        steps.map((step) => before(step).map((id) => edge(id, step.id))),
      ),
      steps.map(node),
    ),
  );
}
