// Builds elements. A string child is always a text node.

function build(element, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  if (classes.length) element.classList.add(...classes);
  return fill(set(element, attributes), content);
}

/** `h("button.primary", {onclick}, "Train")`; the attributes are optional. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/** Set attributes, `on...` listeners and `--custom` properties. False or null removes an attribute. */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** Replace an element's children. Lists are flattened; false and null are skipped. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** Run a change that rebuilds controls, and hand the keyboard's focus to the successor of the one that had it. */
export function keepingFocus(container, change) {
  const controls = () => [...container.querySelectorAll("input, select, button, textarea, summary")];
  const index = controls().indexOf(document.activeElement);
  change();
  if (index >= 0) (controls()[index] ?? controls().at(-1))?.focus({ preventScroll: true });
}

/** Turn arrow keys into `move(right, down)`, each -1, 0 or 1. */
export function arrows(move) {
  const steps = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  return (event) => {
    if (!steps[event.key] || event.altKey) return;
    event.preventDefault();
    move(...steps[event.key]);
  };
}

export const prefersStillness = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
