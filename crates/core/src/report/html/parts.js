// What the page is built of: units, bars and tables. Text only ever becomes a text node.

const data = JSON.parse(document.getElementById("tables-data").textContent);

/** An element, from "tag.class.class", its attributes and its children. Children that are null or false are skipped. */
function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function scaled(value, step, units) {
  if (value == null) return "–";
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

const time = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const rate = (bytes) => scaled(bytes, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const whole = (count) => (count == null ? "–" : count.toLocaleString("en-US"));
const real = (value) => (value == null ? "–" : value.toLocaleString("en-US", { maximumSignificantDigits: 6 }));
const plural = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function percent(share) {
  if (!Number.isFinite(share)) return "–";
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

const HUES = 7;
const COLLECTIVE = "collectives";
/** The colour of each kernel, by its place. Those with the most time have their own. */
const kernelColours = (() => {
  let next = 0;
  return data.kernels.rows.map((kernel) => (kernel.waits ? COLLECTIVE : next < HUES ? `k${next++}` : "other"));
})();

const fill = (colour) => ({ background: `var(--${colour})` });
const swatch = (colour) => h("i.swatch", { style: fill(colour) });
const note = (...text) => h("p.note", {}, text);
const tile = (title, value, detail) =>
  h("div.tile", {}, h("span.note", {}, title), h("b", {}, value), h("span.note", {}, detail));

/** From pairs of a colour and a text. */
const legend = (items) =>
  h("div.legend", {}, items.map(([colour, text]) => h("span", { title: text }, swatch(colour), text)));

/** The pieces of a stacked bar, from pairs of a colour and a share. */
const pieces = (parts, side) =>
  parts.map(([colour, share]) => h("i", { style: { ...fill(colour), [side]: `${100 * share || 0}%` } }));
const bar = (...parts) => h("div.bar", {}, pieces(parts, "width"));

/** Draws each row's durations on one logarithmic scale. */
function spreadOf(rows) {
  const log = (ns) => Math.log(Math.max(ns, 1));
  const least = Math.min(...rows.map((row) => log(row.min_ns)));
  const range = Math.max(...rows.map((row) => log(row.max_ns))) - least || 1;
  const at = (ns) => (97 * (log(ns) - least)) / range;
  const mark = (from, to) => h("i", { style: { left: `${at(from)}%`, width: `${at(to) - at(from)}%` } });
  return (row) => {
    const title = ["min", "p50", "p90", "p99", "max"].map((key) => `${key} ${time(row[`${key}_ns`])}`).join(", ");
    const marks = [mark(row.min_ns, row.max_ns), mark(row.p50_ns, row.p90_ns), mark(row.p50_ns, row.p50_ns)];
    return h("div.spread", { title }, marks);
  };
}

/** A name on one line, which a click opens in full. */
function name(short, full = short) {
  const toggle = ({ currentTarget: it }) => {
    if (!getSelection().isCollapsed) return;
    const opens = it.getAttribute("aria-expanded") === "false";
    it.setAttribute("aria-expanded", opens);
    it.textContent = opens ? full : short;
  };
  return h("button.bare.name", { title: full ?? "", "aria-expanded": false, onclick: toggle }, short);
}

const getter = (key) => (typeof key === "function" ? key : (row) => row[key]);

/** Columns. `value` sorts and is searched, and `show` gives the cell. */
const column = {
  number: (title, key, format = whole) => {
    const value = getter(key);
    return { title, kind: "number", value, show: (row) => format(value(row)) };
  },
  text: (title, key) => ({ title, kind: "text", value: getter(key), show: getter(key) }),
  name: (title, key, show = (row) => name(getter(key)(row))) => ({ title, kind: "wide", value: getter(key), show }),
  chart: (title, show, kind = "chart") => ({ title, kind, show }),
};

function omitted({ rows, total }) {
  const text = `This file holds ${whole(rows.length)} of ${whole(total)}; hiptracer report --json has them all.`;
  return total > rows.length && h("p.note.omitted", {}, text);
}

function list(items, show = (item) => item) {
  const some = (rows) => h("ul", {}, rows.map((item) => h("li", {}, show(item))));
  const rest = items.rows.slice(10);
  return [
    some(items.rows.slice(0, 10)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), some(rest)),
    omitted(items),
  ];
}

/** A table that sorts and searches, and shows `first` rows until it is asked for more. */
function table(source, columns, first = 10) {
  if (source.total === 0) return null;
  const state = { by: null, falls: false, search: "", all: false };
  const body = h("tbody");
  const more = h("button", { onclick: () => draw({ all: !state.all }) });
  const onSearch = (event) => draw({ search: event.target.value.toLowerCase() });
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: onSearch });
  const heads = columns.map((it) => {
    const sort = () => draw({ by: it, falls: state.by === it ? !state.falls : it.kind === "number" });
    return h(`th.${it.kind}`, { scope: "col" }, it.value ? h("button.bare", { onclick: sort }, it.title) : it.title);
  });

  function draw(change) {
    const { by, falls, search, all } = Object.assign(state, change);
    const matches = (row) => columns.some((it) => String(it.value?.(row) ?? "").toLowerCase().includes(search));
    const rows = source.rows.filter(matches);
    const key = (row) => by.value(row) ?? (by.kind === "number" ? -Infinity : "");
    if (by) rows.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (falls ? -1 : 1));
    const order = falls ? "descending" : "ascending";
    heads.forEach((head, at) => head.setAttribute("aria-sort", columns[at] === by ? order : "none"));
    const line = (row) => h("tr", {}, columns.map((it) => h(`td.${it.kind}`, {}, it.show(row))));
    body.replaceChildren(...rows.slice(0, all ? Infinity : first).map(line));
    more.textContent = all ? "Show fewer" : `Show all ${whole(rows.length)}`;
    more.hidden = rows.length <= first;
  }

  draw({});
  const grid = h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, heads)), body));
  return [grid, source.rows.length > first && h("div.tools", {}, search, more), omitted(source)];
}

