// The form for a value, made to fit its JSON Schema. A shape that no control fits is typed as JSON.

import { parse } from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { field } from "./widgets.js";

/** `read` turns what the fields hold into the value. */
export function valueForm({ kind, returns }) {
  const root = returns ?? (kind === "question" ? { type: "string" } : {});
  const whole = resolved(root, root);
  if (whole.type === "null") return { fields: [], read: () => null };
  const properties = Object.entries(whole.properties ?? {});
  if (!properties.length) {
    const { control, hint, read } = entry(whole, { name: "value", required: !whole.nullable });
    return {
      fields: [field("Value", control, hints(whole.nullable, hint))],
      read: ({ value }) => (value === "" ? null : read(value)),
    };
  }
  const parts = properties.map(([key, property], index) => {
    const [schema, name, needed] = [resolved(property, root), `value${index}`, whole.required?.includes(key)];
    const required = needed && !schema.nullable;
    const { control, hint, read } = entry(schema, { name, required }, { short: true });
    return {
      field: field(schema.title ?? words(key), control, hints(!required, schema.description, hint)),
      read: (form) => (form[name] !== "" ? [[key, read(form[name])]] : needed ? [[key, null]] : []),
    };
  });
  return {
    fields: parts.map((part) => part.field),
    read: (form) => Object.fromEntries(parts.flatMap((part) => part.read(form))),
  };
}

const hints = (optional, ...others) => [optional && "Optional.", ...others].filter(Boolean).join(" ");

/** Follow a reference, and read "X or null" as an X that may be left empty. */
function resolved(schema, root) {
  const others = schema.anyOf?.filter((option) => option.type !== "null");
  const nullable = others?.length === 1 && schema.anyOf.length === 2;
  const inner = nullable ? others[0] : schema;
  return { ...root.$defs?.[inner.$ref?.split("/").at(-1)], ...inner, nullable };
}

function entry({ nullable, ...schema }, attributes, { short = false } = {}) {
  const options = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (options) {
    const label = (value) => (value === true ? "Yes" : value === false ? "No" : `${value?.rawJSON ?? value}`);
    const rows = options.map((value, index) => h("option", { value: index }, label(value)));
    return { control: h("select", attributes, h("option", { value: "" }, "Choose…"), rows), read: (at) => options[at] };
  }
  if (schema.type === "integer" || schema.type === "number") {
    // A control of the type "number" drops a comma as it is typed, so that 12,50 would be sent as 1250.
    const [pattern, hint] =
      schema.type === "integer"
        ? [/-?\d+/, "A whole number, with no separators."]
        : [/-?\d*\.?\d+/, "A number such as 1250.5, with no commas."];
    // Through BigInt, so that a long whole number keeps its digits.
    const read = (text) => (/^-?\d+$/.test(text) ? parse(`${BigInt(text)}`) : Number(text));
    return { control: h("input", { ...attributes, pattern: pattern.source, title: hint }), hint, read };
  }
  if (schema.type === "string") {
    const type = schema.format === "date" ? "date" : short && "text";
    return { control: type ? h("input", { ...attributes, type }) : h("textarea", attributes), read: (text) => text };
  }
  const control = h("textarea.mono", { ...attributes, rows: 4 });
  return Object.keys(schema).length
    ? { control, hint: `As JSON that fits ${JSON.stringify(schema)}.`, read: (text) => readJson("value", text) }
    : { control, hint: "As JSON, or as plain text.", read: jsonOrText };
}

export function readJson(what, text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`The ${what} must be JSON. ${error.message}`);
  }
}

function jsonOrText(text) {
  try {
    return parse(text);
  } catch (error) {
    if (/^\s*[[{]/.test(text)) throw new Error(`This starts like JSON, but is not. ${error.message}`);
    return text;
  }
}
