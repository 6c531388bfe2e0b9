// Elements are built here and nowhere else. A string only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function h(tag, classes = "", ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(
    ...children.flatMap((child) => (child && typeof child === "string" ? inOrder(child) : child || [])),
  );
}

/**
 * Spells out the characters that would show a text, such as a command to approve, in another order.
 * @param {string} text
 */
function inOrder(text) {
  return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (character) => "\\u" + character.charCodeAt(0).toString(16));
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} classes
 * @param {() => void} onclick
 * @param {Child[]} children
 */
export function button(classes, onclick, ...children) {
  return Object.assign(h("button", classes, ...children), { type: "button", onclick });
}

/**
 * @param {string} hash
 * @param {Child[]} children
 */
export function link(hash, ...children) {
  return Object.assign(h("a", "", ...children), { href: "#" + hash });
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Calls draw unless the element already shows this data, so that focus and typing survive updates.
 * @param {Element} element @param {unknown} data @param {() => void} draw
 */
export function whenChanged(element, data, draw) {
  const text = JSON.stringify(data) ?? "";
  if (shown.get(element) === text) return;
  shown.set(element, text);
  draw();
}

/**
 * Shows a dialog with the text, and a button for the verb if there is one.
 * @param {string} title @param {string} text @param {string} [verb]
 * @returns {Promise<boolean>} whether that button was pressed
 */
export function ask(title, text, verb) {
  const dialog = h(
    "dialog",
    "",
    h("h2", "", title),
    h("p", "", text),
    h(
      "div",
      "actions",
      button("", () => dialog.close(), "Close"),
      verb && button("primary", () => dialog.close("yes"), verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
