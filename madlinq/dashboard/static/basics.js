// Elements, and numbers as words. Text from users only ever becomes text nodes.

const $ = (id) => document.getElementById(id);

/** `h("p.note", ...children)`: a tag with classes. */
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  element.append(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

/** Change only what differs, so that the focus, a selection or a click survives an update. */
function fill(parent, ...children) {
  const fresh = [...h("div", ...children).childNodes];
  const focused = document.activeElement;
  const keyOf = (node) => node?.dataset?.key;
  const known = new Map([...parent.children].map((old) => [keyOf(old), old]));
  fresh.forEach((child, place) => {
    const here = parent.childNodes[place] ?? null;
    const old = keyOf(child) ? known.get(keyOf(child)) : !keyOf(here) && here?.nodeName === child.nodeName && here;
    if (old !== here || !old) parent.insertBefore(old || child, here);
    if (old) update(old, child);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = fresh.data);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  fill(old, ...fresh.childNodes);
}

function toned(element, colour) {
  if (colour) element.style.setProperty("--tone", `var(${colour})`);
  return element;
}

function bar(share, tone = "running") {
  const part = h("i");
  part.style.width = `${100 * Math.min(1, share || 0)}%`;
  return h(`div.bar.${tone}`, part);
}

const chip = (state, text = state) => h(`span.chip.${state}`, text);
const dot = (colour) => toned(h("i.dot"), colour);
const keyed = (colour, text) => h("span.keyed", dot(colour), text);
const series = (place) => `--c${place % 8}`;
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

function table(head, rows, empty) {
  if (!rows.length) return h("p.empty", empty);
  const line = (tag, cells) => h("tr", cells.map((cell) => h(tag, cell)));
  return h("table", head && h("thead", line("th", head)), h("tbody", rows.map((r) => line("td", r))));
}

const short = (x) => String(Number(x.toPrecision(3)));
const count = (n) => Math.round(n).toLocaleString("en");
const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const listed = (names) => new Intl.ListFormat("en-GB").format(names.length > 3 ? [...names.slice(0, 3), "others"] : names);

/** Never 100% or 0% by rounding alone. */
function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return `${share > 1 - 1e-9 ? Math.round(100 * share) : Math.min(99, Math.round(100 * share))}%`;
}

function bytes(size) {
  const rounded = Number(Math.round(size).toPrecision(3));
  const power = Math.min(5, Math.floor(Math.log10(Math.max(rounded, 1)) / 3));
  return `${short(rounded / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

function duration(seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 0.001) return `${short(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${short(seconds * 1e3)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  const units = [[86400, "d", 3600, "h"], [3600, "h", 60, "min"], [60, "min", 1, "s"]];
  const whole = Math.round(seconds);
  const [large, name, small, lesser] = units.find(([length]) => whole >= length);
  const rest = Math.floor((whole % large) / small);
  return `${Math.floor(whole / large)} ${name}${rest ? ` ${rest} ${lesser}` : ""}`;
}

const ago = (time) => (time > -1 ? "now" : `${duration(Math.round(-time))} ago`);
