// The frame: signing in, the menu, and the loop that keeps the open page fresh.
//
// A page is a function of ({id, query, draw, signal}) that returns {load, view, seconds}. `load` is called every
// `seconds` while the tab is in sight, and after each action. `view` returns nodes, and changes nothing.

import { get, keepToken, session } from "./api.js";
import { h, patch } from "./dom.js";
import { number } from "./format.js";
import { lettersPage } from "./pages/letters.js";
import { memoryPage } from "./pages/memory.js";
import { reviewsPage } from "./pages/reviews.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { toolsPage } from "./pages/tools.js";
import { workersPage } from "./pages/workers.js";
import { degradationBanners, degradationButton } from "./parts/degradation.js";
import { icon } from "./parts/icons.js";
import { empty, field, onSubmit } from "./parts/widgets.js";

const MENU = [
  { path: "tasks", name: "Tasks", page: tasksPage },
  { path: "reviews", name: "Reviews", page: reviewsPage },
  { path: "workers", name: "Workers", page: workersPage, crewWide: true },
  { path: "tools", name: "Tools", page: toolsPage, crewWide: true },
  { path: "memory", name: "Memory", page: memoryPage },
  { path: "dead-letters", name: "Dead letters", page: lettersPage, crewWide: true },
];
const [side, banners, main] = ["side", "banners", "page"].map((id) => document.getElementById(id));
const frame = { entry: MENU[0], reviews: 0, degradation: null, trouble: "" };
let leaving = new AbortController();

function open() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const address = new URL(location.hash.slice(1) || "/", "http://console");
  const [, path, encodedId] = address.pathname.split("/");
  const id = encodedId && decoded(encodedId);
  frame.entry = MENU.find((entry) => entry.path === path) ?? MENU[0];
  frame.trouble = "";
  document.title = `${id || frame.entry.name} · Jitney`;

  let loaded = false;
  const draw = () => signal.aborted || (loaded && patch(main, page.view()));
  const page = (id ? taskPage : frame.entry.page)({ id, query: address.searchParams, draw, signal });
  main.replaceChildren(h("p.loading", "Loading…"));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  drawFrame();

  repeat(page.seconds, signal, async () => {
    try {
      await page.load();
      loaded = true;
      draw();
      frame.trouble = "";
    } catch (problem) {
      if (signal.aborted) return;
      if (problem.code === "unauthorized") return signIn(problem.message);
      if (loaded) frame.trouble = `${problem.message} What you see may be out of date.`;
      else patch(main, empty("warning", "This page cannot be shown", problem.message));
    }
    drawFrame();
  });
  repeat(3, signal, async () => {
    frame.reviews = await get("reviews").then(
      (reviews) => reviews.length,
      () => frame.reviews,
    );
    frame.degradation = await get("degradation").catch(() => null);
    drawFrame();
  });
}

function decoded(id) {
  try {
    return decodeURIComponent(id);
  } catch {
    return id; // Typed by hand, with a bare percent sign.
  }
}

/** One run at a time, so that an old answer never replaces a newer. A `refresh` event cuts the pause short. */
async function repeat(seconds, signal, work) {
  let again, wake;
  const hurry = () => ((again = true), wake?.());
  document.addEventListener("refresh", hurry, { signal });
  document.addEventListener("visibilitychange", hurry, { signal });
  while (!signal.aborted) {
    again = false;
    if (!document.hidden) await work();
    if (!again) await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
  }
}

function drawFrame() {
  if (leaving.signal.aborted) return;
  const link = (entry) =>
    h(
      "a",
      { href: `#/${entry.path}`, "aria-current": entry === frame.entry && "page" },
      icon(entry.path),
      entry.name,
      entry.path === "reviews" && frame.reviews > 0 && h("span.count", number(frame.reviews)),
    );
  patch(
    side,
    h(
      "a.brand",
      { href: "#/tasks" },
      h("img", { src: "icon.svg", alt: "" }),
      h("span", h("b", "Jitney"), h("small", { title: "Namespace" }, session.namespace)),
    ),
    h("nav", { "aria-label": "Pages" }, MENU.filter((entry) => !entry.crewWide || session.tenant == null).map(link)),
    h(
      "footer",
      frame.degradation && degradationButton(frame.degradation),
      h("button.plain", { onclick: switchTheme }, icon("theme"), isDark() ? "Light theme" : "Dark theme"),
      session.name && h("button.plain", { onclick: () => signIn() }, icon("leave"), "Sign out"),
      session.name && h("p", h("b", session.name), [session.role, session.tenant].filter(Boolean).join(" · ")),
    ),
  );
  patch(
    banners,
    frame.trouble && h("p.banner", { "data-tone": "failed" }, icon("warning"), frame.trouble),
    frame.degradation && degradationBanners(frame.degradation),
  );
}

const isDark = () => (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";

function switchTheme() {
  document.documentElement.style.colorScheme = localStorage.theme = isDark() ? "light" : "dark";
  drawFrame();
}

function signIn(fault) {
  leaving.abort();
  keepToken("");
  onhashchange = null;
  side.replaceChildren();
  banners.replaceChildren();
  const onsubmit = onSubmit(({ token }) => (keepToken(token.trim()), start(true)));
  main.replaceChildren(
    h(
      "form.card.sign-in",
      { onsubmit },
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", "Sign in to Jitney"),
      field("Token", h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+" })),
      fault && h("p.fault", { role: "alert" }, fault),
      h("button.primary", "Sign in"),
    ),
  );
  main.querySelector("input").focus();
}

async function start(tried) {
  try {
    Object.assign(session, await get("session"));
  } catch (problem) {
    return signIn((tried || problem.code !== "unauthorized") && problem.message);
  }
  onhashchange = open;
  open();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
  const rows = [...main.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement);
  const target = { j: rows[at + 1], k: rows[at - 1], "/": main.querySelector("[type=search]") }[event.key];
  if (target) {
    event.preventDefault();
    target.focus();
  }
});
document.documentElement.style.colorScheme = localStorage.theme ?? "";
start();
