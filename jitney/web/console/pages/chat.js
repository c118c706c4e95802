// A chat with the crew, as its users would have it. What streams is a draft, which the reply replaces.

import { may, session } from "../api.js";
import { h } from "../dom.js";
import { spelled } from "../format.js";
import { Conversation, isForUser } from "../parts/conversation.js";
import { filesIn, isReference, save } from "../parts/files.js";
import { icon } from "../parts/icons.js";
import { toolBadges } from "../parts/output.js";
import { act, code, empty, heading, onSubmit, taskLink, toast } from "../parts/widgets.js";

const MOST_CHOICES = 12;

export function chatPage({ draw, signal }) {
  const chat = new Conversation(draw, signal);
  let [chosen, isSending] = [[], false];
  const box = () => document.querySelector(".composer .box");
  const choose = (files) => ((chosen = files), draw());

  /** A button's answer leaves alone whatever is being composed. */
  async function send(text, { composed = false } = {}) {
    // A task needs text. A file's name will not do, since it could be routed or read as a value.
    const words = text.trim() || (composed && chosen.length > 0 && !chat.wantsSecret ? "Attached." : "");
    if (!words || chat.open || isSending) return;
    const typedIn = box();
    isSending = true;
    draw();
    try {
      await chat.send(words, composed ? chosen : []);
      if (composed) [chosen, typedIn.value] = [[], typedIn.value.replace(text, "")];
      document.querySelector(".messages")?.scrollTo(0, 0);
    } catch (problem) {
      toast(problem.message, "failed");
    }
    isSending = false;
    draw();
    box()?.focus();
  }

  const fileButton = (file) =>
    h(
      "button.file",
      { type: "button", onclick: () => act(() => save(file, chat.owner)) },
      icon("download"),
      h("bdi", file.name),
    );

  function answer(exchange, at) {
    const { reply, failure, unsent } = exchange;
    const isLast = at === chat.exchanges.length - 1;
    if (unsent) {
      const again = isLast && h("button", { onclick: () => chat.sendAgain(exchange) }, icon("retry"), "Send again");
      return [h("p.bubble", { "data-tone": "failed", role: "alert" }, unsent), again];
    }
    if (!reply && !failure) return draft(chat.output, textsBefore(chat.exchanges, at));
    const streamed = unseen(exchange.streamed ?? {}, textsBefore(chat.exchanges, at));
    const details = h("a.details", { href: taskLink(reply?.task_id ?? exchange.id) }, "Details");
    if (failure) {
      const isChosen = failure.state === "cancelled" || failure.code === "not_confirmed";
      const notice = h("p.bubble", { "data-tone": isChosen ? "cancelled" : "failed" }, failure.message);
      return [failure.state === "cancelled" && streamed.map(bubble), notice, details];
    }
    const value = withoutFiles(reply.value);
    const words = reply.question || (typeof value === "string" ? value : "");
    const files = [...filesIn(reply.value).values()];
    const choice = ([label, text]) => h("button", { "data-steady": true, onclick: () => send(text) }, label);
    const parts = [
      typeof reply.value !== "string" && streamed.filter((text) => !words.includes(text)).map(bubble),
      reply.question
        ? h("p.bubble", { "data-tone": "review", dir: "auto" }, spelled(reply.question))
        : words
          ? bubble(words)
          : value != null && h("div.bubble", code(value)),
      files.length > 0 && h("div.chips", files.map(fileButton)),
      isLast && reply.question && h("div.chips", choicesOf(reply).map(choice)),
    ];
    return [parts.flat().some(Boolean) ? parts : bubble("Done."), details];
  }

  const exchangeView = (exchange, at) =>
    h(
      "li",
      { key: exchange.id },
      h("div.mine", bubble(exchange.text), exchange.files.length > 0 && h("div.chips", exchange.files.map(fileButton))),
      h("div.theirs", { "aria-busy": `${exchange === chat.open}` }, answer(exchange, at)),
    );

  function composer() {
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      event.target.form.requestSubmit();
    };
    const onpaste = ({ clipboardData: data }) => void (data.getData("text") || choose([...chosen, ...data.files]));
    const onchange = ({ target }) => (choose([...chosen, ...target.files]), (target.value = ""));
    const pick = (event) => event.currentTarget.form.querySelector("[type=file]").click();
    const chip = (file) =>
      h(
        "button.file",
        { type: "button", title: "Remove", onclick: () => choose(chosen.filter((it) => it !== file)) },
        h("bdi", file.name),
        icon("cancel"),
      );
    return h(
      "form.composer",
      { onsubmit: onSubmit(() => send(box().value, { composed: true })) },
      chosen.length > 0 && h("div.chips", chosen.map(chip)),
      h("input", { type: "file", multiple: true, hidden: true, onchange }),
      h("button.plain", { type: "button", "aria-label": "Attach files", onclick: pick }, icon("attach")),
      chat.wantsSecret
        ? h("input.box", { "aria-label": "Secret", type: "password", autocomplete: "off" })
        : h("textarea.box", { "aria-label": "Message", placeholder: "Write a message", rows: 1, dir: "auto", onkeydown, onpaste }),
      chat.open
        ? h("button.stop", { type: "button", "data-steady": true, onclick: () => act(() => chat.stop()) }, icon("stop"), "Stop")
        : h("button.primary", { disabled: isSending }, icon("send"), "Send"),
    );
  }

  /** A conversation belongs to its tenant and user, so those cannot change once it has begun. */
  const setting = (label, name, placeholder) =>
    h(
      "label",
      { key: name },
      label,
      h("input", {
        value: chat[name],
        placeholder,
        disabled: name !== "skills" && chat.exchanges.length > 0,
        oninput: (event) => chat.change({ [name]: event.target.value.trim() }),
      }),
    );

  function view() {
    if (!may("submit")) return empty("chat", "This token cannot chat", "Sending a message needs the role submit.");
    const ondragover = (event) => void (event.dataTransfer.types.includes("Files") && event.preventDefault());
    const ondrop = (event) => {
      if (event.dataTransfer.files.length > 0) event.preventDefault();
      choose([...chosen, ...event.dataTransfer.files]);
    };
    const before = box();
    queueMicrotask(() => box() === before || box()?.focus());
    return [
      heading(
        "Chat",
        "Talk to the crew as its users do.",
        h("button", { disabled: isSending, onclick: () => (chat.startAfresh(), box().focus()) }, icon("plus"), "New conversation"),
      ),
      h(
        "section.card.chat",
        { ondragover, ondrop },
        h(
          "div.toolbar",
          setting("Skills", "skills", "Routed by the text"),
          setting("User", "user", "Nobody"),
          session.tenant == null && setting("Tenant", "tenant", "None"),
          h("small.mono", { title: "The conversation's id" }, chat.id),
        ),
        h(
          "div.messages",
          { role: "log", "aria-label": "Messages", tabindex: 0 },
          chat.exchanges.length > 0
            ? h("ol", chat.exchanges.map(exchangeView))
            : empty("chat", "Say something", "Each message is a task. The crew may ask you a question before it acts."),
        ),
        composer(),
      ),
    ];
  }

  return { load() {}, view, seconds: 60 };
}

const bubble = (text) => h("p.bubble", { dir: "auto" }, text);

function draft(output, before) {
  const steps = [...(output?.steps ?? [])];
  const tools = steps.flatMap(([, step]) => [...step.tools.values()]);
  const value = steps.findLast(([, step]) => step.value !== null)?.[1].value;
  const waitsFor = (review) =>
    h(
      "p.bubble",
      { "data-tone": "paused" },
      `This waits for an operator. ${spelled(review.text)} `,
      h("a", { href: "#/reviews" }, "Open the reviews"),
    );
  return [
    tools.length > 0 && h("div.chips", toolBadges(tools)),
    unseen(Object.fromEntries(steps.map(([id, { text }]) => [id, text])), before).map(bubble),
    value !== undefined && h("div.bubble", code(value)),
    [...(output?.reviews.values() ?? [])].filter((review) => !isForUser(review)).map(waitsFor),
    h("div.typing", { "aria-label": "Working" }, h("i"), h("i"), h("i")),
  ];
}

/** The text that led up to the question before this message. The stream of an answer repeats it. */
function textsBefore(exchanges, at) {
  const [earlier, turn] = [exchanges[at - 1], exchanges[at].reply?.task_id];
  return earlier?.reply?.question && (turn ?? earlier.reply.task_id) === earlier.reply.task_id ? earlier.streamed : {};
}

const unseen = (texts, before) =>
  Object.entries(texts)
    .map(([step, text]) => [text, Object.hasOwn(before, step) ? before[step] : ""])
    .map(([text, seen]) => (seen.startsWith(text) ? "" : text.slice(text.startsWith(seen) ? seen.length : 0).trim()))
    .filter(Boolean);

/** Files are offered as buttons. One text that came with them needs no label. */
function withoutFiles(value) {
  if (filesIn(value).size === 0) return value;
  if (isReference(value)) return undefined;
  const rest = Object.entries(value)
    .map(([key, part]) => [key, withoutFiles(part)])
    .filter(([, part]) => part !== undefined);
  if (rest.length === 0) return undefined;
  if (rest.length === 1 && typeof rest[0][1] === "string") return rest[0][1];
  return Array.isArray(value) ? rest.map(([, part]) => part) : Object.fromEntries(rest);
}

/** Pairs of a label and the message that it sends. */
function choicesOf({ confirmation, returns }) {
  if (confirmation || returns?.type === "boolean") return [["Yes", "yes"], ["No", "no"]];
  const options = (returns?.$defs?.[returns.$ref?.split("/").at(-1)] ?? returns)?.enum ?? [];
  return options.length <= MOST_CHOICES ? options.map((it) => [`${it}`, `${it}`]) : [];
}
