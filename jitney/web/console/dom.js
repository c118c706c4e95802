// Pages are built from nodes and never from markup, so text from a task, a tool or a model can only be text.

import { inOrder } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "title", "circle"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpaste", "ondragover", "ondrop"];

/** h("a.quiet", {href}, "text", node, [more]). Attributes and children that are null or false are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const { style, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) node.classList.add(...classes);
  Object.assign(node.style, style);
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) node[key] = value;
    else if (value != null && value !== false)
      node.setAttribute(key, value === true ? "" : key === "title" ? inOrder(value) : value);
  }
  node.append(...shown(rest));
  return node;
}

/** Give `parent` these children, keeping the nodes it has, and with them focus, scrolling and half-typed text. */
export function patch(parent, ...children) {
  const wanted = shown(children);
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// With a key, a button stays with its own task when the rows around it move.
const identity = (node) => `${node.nodeName} ${node.classList ?? ""} ${node.getAttribute?.("key") ?? ""}`;

const shown = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(inOrder(`${child}`))));

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style")
      old.style.cssText = value; // The page's policy allows no style attribute.
    else if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  patch(old, [...fresh.childNodes]);
  return old;
}
