import { h } from "../dom.js";
import { clock, duration, number } from "../format.js";

const HEIGHT = 100;
const ENDINGS = ["succeeded", "failed", "refused", "cancelled"];

export function charts({ intervals, p50_seconds, p95_seconds }, period) {
  const ended = (interval) => ENDINGS.reduce((sum, state) => sum + interval[state], 0);
  const total = (value) => intervals.reduce((sum, interval) => sum + value(interval), 0);
  const failed = total((it) => it.failed + it.refused);
  const common = { intervals, period };
  return h(
    "div.charts",
    chart({
      ...common,
      name: "Throughput",
      figure: number(total(ended)),
      format: number,
      note: `ended${failed ? `, ${number(failed)} failed or refused` : ""}`,
      stack: (it) => ENDINGS.map((state) => [state, it[state]]),
      tip: (it) => ENDINGS.map((state) => `${number(it[state])} ${state}`).join(", "),
    }),
    chart({
      ...common,
      name: "Queue",
      figure: number(intervals.at(-1).open),
      note: "open now",
      format: number,
      stack: (it) => [["running", it.open]],
      tip: (it) => `${number(it.open)} open, ${number(it.admitted)} admitted`,
    }),
    chart({
      ...common,
      name: "Latency",
      figure: duration(p50_seconds),
      note: `median, p95 ${duration(p95_seconds)}`,
      format: duration,
      stack: (it) => [
        ["planning", it.p50_seconds ?? 0],
        ["tail", (it.p95_seconds ?? 0) - (it.p50_seconds ?? 0)],
      ],
      tip: (it) => `median ${duration(it.p50_seconds)}, p95 ${duration(it.p95_seconds)}`,
    }),
  );
}

function chart({ name, figure, note, intervals, period, stack, tip, format }) {
  const top = Math.max(...intervals.map((it) => stack(it).reduce((sum, [, value]) => sum + value, 0)));
  const column = (interval, x) => {
    let y = HEIGHT;
    const bar = ([tone, value]) => {
      const height = (value / top) * HEIGHT;
      return value > 0 && h("rect", { "data-tone": tone, x: x + 0.12, width: 0.76, y: (y -= height), height });
    };
    return h(
      "g",
      h("title", `${clock(interval.at)}: ${tip(interval)}`),
      h("rect.slot", { x, width: 1, height: HEIGHT }),
      stack(interval).map(bar),
    );
  };
  const frame = { viewBox: `0 0 ${intervals.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  return h(
    "section.card.chart",
    h("h2", name),
    h("p", h("b", figure), note),
    h("svg", { ...frame, role: "img", "aria-label": `${name} over the last ${period}` }, intervals.map(column)),
    h("footer", h("span", `${period} ago`), top > 0 && h("span", `peak ${format(top)}`), h("span", "now")),
  );
}
