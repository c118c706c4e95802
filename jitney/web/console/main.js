// The frame: signing in, the menu, and the loop that keeps the open page fresh.
//
// A page is a function of ({id, query, draw, signal}) that returns {load, view, seconds}. `load` is called every
// `seconds` while the tab is in sight, and after each action. `view` returns nodes.

import { decider, get, keepToken, may, session } from "./api.js";
import { h, patch } from "./dom.js";
import { inOrder, number } from "./format.js";
import { chatPage } from "./pages/chat.js";
import { deadLettersPage } from "./pages/dead_letters.js";
import { memoryPage } from "./pages/memory.js";
import { reviewsPage } from "./pages/reviews.js";
import { schedulesPage } from "./pages/schedules.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { toolsPage } from "./pages/tools.js";
import { workersPage } from "./pages/workers.js";
import { absenceBanner, degradationBanners, degradationButton } from "./parts/degradation.js";
import { icon } from "./parts/icons.js";
import { ask, empty, field, onSubmit } from "./parts/widgets.js";
import { steadily } from "./steady.js";

const PULSE_SECONDS = 5;
const MENU = [
  { path: "tasks", name: "Tasks", page: tasksPage },
  { path: "chat", name: "Chat", page: chatPage, role: "submit" },
  { path: "reviews", name: "Reviews", page: reviewsPage },
  { path: "schedules", name: "Schedules", page: schedulesPage },
  { path: "workers", name: "Workers", page: workersPage, crewWide: true },
  { path: "tools", name: "Tools", page: toolsPage, crewWide: true },
  { path: "memory", name: "Memory", page: memoryPage },
  { path: "dead-letters", name: "Dead letters", page: deadLettersPage, crewWide: true },
];
const [side, banners, main] = ["side", "banners", "page"].map((id) => document.getElementById(id));
// `trouble` is why the page could not be loaded again, and `silence` why the crew's level could not.
const frame = { entry: MENU[0], reviews: 0, degradation: null, absent: null, trouble: "", silence: "" };
let leaving = new AbortController();

function open() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const address = new URL(location.hash.slice(1) || "/", "http://console");
  const [, path, encodedId] = address.pathname.split("/");
  const id = encodedId && decoded(encodedId);
  frame.entry = MENU.find((entry) => entry.path === path) ?? MENU[0];
  frame.trouble = "";
  document.title = inOrder(`${id || frame.entry.name} · Jitney`);

  let loaded = false;
  const draw = () => signal.aborted || (loaded && steadily(() => patch(main, page.view())));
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
      if (loaded) frame.trouble = problem.message;
      else patch(main, empty("warning", "This page cannot be shown", problem.message));
    }
    drawFrame();
  });
  // The level is the cheapest to ask for, so it has the short timeout that tells whether the server answers at all.
  repeat(3, signal, async () => {
    try {
      Object.assign(frame, { degradation: await get("degradation", {}, PULSE_SECONDS), silence: "" });
    } catch (problem) {
      frame.silence = problem.message;
    }
    drawFrame();
  });
  repeat(3, signal, async () => {
    const [reviews, absent] = await Promise.allSettled([get("reviews"), get("absent-roles")]);
    Object.assign(frame, { reviews: reviews.value?.length ?? frame.reviews, absent: absent.value ?? null });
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

const isOffered = (entry) => may(entry.role ?? "view") && (!entry.crewWide || session.tenant == null);
const drawFrame = () => leaving.signal.aborted || steadily(patchFrame);

function patchFrame() {
  const trouble = frame.silence || frame.trouble;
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
    h("nav", { "aria-label": "Pages" }, MENU.filter(isOffered).map(link)),
    h(
      "footer",
      frame.degradation && degradationButton(frame.degradation, frame.silence ? null : frame.absent),
      h("button.plain.theme", { onclick: switchTheme }, icon("theme"), isDark() ? "Light theme" : "Dark theme"),
      !session.name &&
        h(
          "button.plain",
          { onclick: askName, title: "The name on your decisions" },
          icon("person"),
          h("span", decider()),
        ),
      session.name && h("button.plain", { onclick: () => signIn() }, icon("leave"), "Sign out"),
      session.name && h("p", h("b", session.name), [session.role, session.tenant].filter(Boolean).join(" · ")),
    ),
  );
  patch(
    banners,
    trouble && h("p.banner", { "data-tone": "failed" }, icon("warning"), `${trouble} What you see may be out of date.`),
    frame.absent && absenceBanner(frame.absent),
    frame.degradation && degradationBanners(frame.degradation),
  );
}

function askName() {
  ask({
    title: "Who is deciding?",
    text: "This server has no tokens, so the journal records the name that you give here.",
    fields: field("Your name", h("input", { name: "name", value: decider(), required: true, maxlength: 100 })),
    action: "Use this name",
    confirm: ({ name }) => (localStorage.decider = name.trim()),
  });
}

const isDark = () => (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";

function switchTheme() {
  document.documentElement.style.colorScheme = localStorage.theme = isDark() ? "light" : "dark";
  drawFrame();
}

function signIn(fault) {
  leaving.abort();
  keepToken("");
  sessionStorage.removeItem("chat"); // The next person to sign in must not read it.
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
    Object.assign(session, await get("session", {}, PULSE_SECONDS));
  } catch (problem) {
    if (problem.code === "unauthorized") return signIn(tried && problem.message);
    patch(main, empty("warning", "The console cannot be shown", problem.message));
    return setTimeout(start, 3000, tried);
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
