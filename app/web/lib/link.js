// A view's state as the URL's fragment: `#formulas?kind=losses&spec={"type":"huber"}`. Defaults are left out.

const parts = () => location.hash.slice(1).split(/\?(.*)/s, 2);
const formOf = (value) => Object.prototype.toString.call(value);

export const viewName = () => parts()[0];

/** Take from the URL each value that has its default's form, and ignore the rest. */
export function readLink(defaults) {
  const state = structuredClone(defaults);
  for (const [name, text] of new URLSearchParams(parts()[1])) {
    if (!Object.hasOwn(defaults, name)) continue;
    try {
      const value = typeof defaults[name] === "string" ? text : JSON.parse(text);
      if (formOf(value) === formOf(defaults[name])) state[name] = value;
    } catch {
      // a link that was cut short keeps the default
    }
  }
  return state;
}

export function writeLink(view, state, defaults) {
  const spell = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const changed = Object.keys(defaults).filter((name) => spell(state[name]) !== spell(defaults[name]));
  const query = new URLSearchParams(changed.map((name) => [name, spell(state[name])])).toString();
  return query ? `#${view}?${query.replace(/%3A|%2C/g, decodeURIComponent)}` : `#${view}`;
}
