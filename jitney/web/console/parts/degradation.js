import { decide, may, session } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "./icons.js";
import { ask, field, when } from "./widgets.js";

const LEVELS = ["Normal service", "Under load", "A component is down", "No model"];

const banner = (tone, title, ...text) =>
  h("p.banner", { "data-tone": tone }, icon("warning"), h("b", title), h("span", text));

/** A tenant's token is told the level, and none of its causes. */
export const degradationBanners = ({ level, by_hand, causes }) =>
  (causes.length ? causes : [{ level }])
    .filter((cause) => cause.level > 0)
    .map(({ level, reason, by, since }) =>
      banner(
        "review",
        `Level ${level}: ${LEVELS[level]}`,
        since && [
          h("bdi", reason),
          " ",
          h("small", by_hand ? ["Set by ", h("bdi", by || "hand"), " "] : "Seen ", when(since)),
        ],
      ),
    );

export function absenceBanner(absent) {
  const all = (part, type) => new Intl.ListFormat("en", { type }).format(absent.map((it) => it[part]));
  return (
    absent.length > 0 &&
    banner(
      "failed",
      `No ${all("role", "disjunction")} process is running`,
      `One that is cut off from the bus or the store does not count. Until that changes, ${all("loss", "conjunction")}.`,
    )
  );
}

/** `absent` is null while it is not known which roles are running. */
export function degradationButton({ level, by_hand }, absent) {
  const option = (name, value) => h("option", { value, selected: value === (by_hand ? level : "") }, name);
  const onclick = () =>
    ask({
      title: "Degradation",
      text: "A level set by hand holds for the whole crew, whatever the supervisors find, until it is made automatic again.",
      fields: [
        field(
          "Level",
          h(
            "select",
            { name: "level" },
            option("Automatic", ""),
            LEVELS.map((name, value) => option(`${value}: ${name}`, value)),
          ),
        ),
        field("Reason", h("input", { name: "reason" })),
      ],
      action: "Set level",
      confirm: (form) => decide("degradation", { ...form, level: form.level ? +form.level : null }),
    });
  const [tone, text] = !absent
    ? ["waiting", "State unknown"]
    : absent.length
      ? ["failed", `${count(absent.length, "role")} absent`]
      : level
        ? ["review", `Degraded: level ${level}`]
        : ["succeeded", by_hand ? "Held at normal" : LEVELS[0]];
  const disabled = !may("operate") || session.tenant != null;
  return h("button.plain.level", { "data-tone": tone, disabled, onclick }, text);
}
