import { h } from "../dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const PATHS = {
  tasks: "M6 4h8M6 8h8M6 12h8M2.5 4h.5M2.5 8h.5M2.5 12h.5",
  reviews: "M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  schedules: `${RING}M8 4.5V8l2.5 1.5`,
  workers: "M2 3h12v4H2zM2 9h12v4H2zM4.5 5h.5M4.5 11h.5",
  tools: "M6 2v3M10 2v3M4 5h8v3a4 4 0 0 1-8 0zM8 12v2.5",
  memory: "M3 4c0-2.5 10-2.5 10 0S3 6.5 3 4v8c0 2.5 10 2.5 10 0V4M3 8c0 2.5 10 2.5 10 0",
  "dead-letters": "M2 3.5h12v9H2zM2 4l6 5 6-5",
  theme: `${RING}v12M8 6l3-2.5M8 9.5l5-4M8 13l6-5`,
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M3 13.5c0-4.5 10-4.5 10 0",
  leave: "M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8H6",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5L14 14",
  plus: "M8 3v10M3 8h10",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M5 3l8 5-8 5z",
  priority: "M5 13V3L2.5 5.5M5 3l2.5 2.5M11 3v10l-2.5-2.5M11 13l2.5-2.5",
  cancel: "M4 4l8 8M12 4l-8 8",
  retry: "M13 8a5 5 0 1 1-1.5-3.6L13 6M13 2.5V6H9.5",
  signal: "M2.5 8h11M9.5 4l4 4-4 4",
  chat: "M2 2.5h9v6.5H6l-2.5 2.2V9H2zM13 6h1v6.5h-1.5v1.8l-2.2-1.8H7V11",
  attach: "M13.2 7.6l-5 5a3.2 3.2 0 0 1-4.6-4.6l5.2-5.2a2.1 2.1 0 0 1 3 3L6.7 11a1 1 0 0 1-1.5-1.5L9.8 5",
  send: "M8 13.5v-11M3.5 7L8 2.5 12.5 7",
  stop: "M4 4h8v8H4z",
  download: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  feedback: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
