import { may, post, session } from "../api.js";
import { h } from "../dom.js";
import { icon } from "./icons.js";
import { ask, field, when } from "./widgets.js";

const LEVELS = ["Normal service", "Under load", "A component is down", "No model"];

export const degradationBanners = ({ by_hand, causes }) =>
  causes
    .filter((cause) => cause.level > 0)
    .map(({ level, reason, by, since }) =>
      h(
        "p.banner",
        { "data-tone": "review" },
        icon("warning"),
        h("b", `Level ${level}: ${LEVELS[level]}`),
        h("span", reason, " ", h("small", by_hand ? `Set by ${by || "hand"} ` : "Seen ", when(since))),
      ),
    );

export function degradationButton({ level, by_hand }) {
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
      confirm: (form) => post("degradation", { ...form, level: form.level ? +form.level : null }),
    });
  const attributes = {
    "data-tone": level ? "review" : "succeeded",
    disabled: !may("operate") || session.tenant != null,
    onclick,
  };
  return h(
    "button.plain.level",
    attributes,
    level ? `Degraded: level ${level}` : by_hand ? "Held at normal" : LEVELS[0],
  );
}
