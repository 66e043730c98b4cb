// Numbers as people read them, and elements. Text enters the page only as text nodes.

const byId = id => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// `options` are properties, and `tone`, the name of a colour in the style sheet.
function element(tag, {tone, ...properties}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (tone) node.style.setProperty("--tone", `var(--${tone})`);
  node.append(...children.filter(child => child !== null && child !== undefined));
  return node;
}

const badge = (text, tone = text) => element("span", {className: "badge", tone}, text);
const key = (text, tone, look = "") => element("span", {className: `key ${look}`, tone}, text);
const quiet = text => element("div", {className: "quiet"}, text);
const headRow = names => element("tr", {}, ...names.map(name => element("th", {}, name)));

// A bar made of [from, to, tone] parts, as fractions of its length.
function meter(...parts) {
  return element("div", {className: "meter"}, ...parts.map(([from, to, tone]) => {
    const part = element("i", {});
    Object.assign(part.style, {
      left: `${100 * from}%`, width: `${100 * (to - from)}%`, background: `var(--${tone})`});
    return part;
  }));
}

// Makes a row or a heading work from the keyboard too.
function clickable(node, action) {
  node.tabIndex = 0;
  node.onclick = action;
  node.onkeydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  };
  return node;
}

const showCount = count => Math.round(count).toLocaleString("en");
const showPlural = (count, word) => `${showCount(count)} ${word}${count === 1 ? "" : "s"}`;
const showPercent = share => `${Math.round(100 * share)}%`;
const showRounded = value => value >= 100 ? showCount(value) : `${+value.toPrecision(3)}`;
const shortened = (text, most) => text.length > most ? `${text.slice(0, most - 1)}…` : text;

// Long names of one workflow tend to begin alike, so this keeps the end, from a dot on if it can.
const shortName = (text, most) =>
  text.length > most ? `…${text.slice(1 - most).replace(/^[^.]*\.(?=\D)/, "")}` : text;

// Times are in microseconds throughout, and a negative figure means that there is none.
function showTime(time) {
  if (time < 0) return "";
  if (time === 0) return "0s";
  if (time < 999.5) return `${Math.round(time)}µs`;
  if (time < 999.5e3) return `${showRounded(time / 1e3)}ms`;
  if (time < 59.95e6) return `${showRounded(time / 1e6)}s`;
  const step = time < 3600e6 ? 1e6 : 60e6;
  return showMoment(Math.round(time / step) * step);
}

// When something of that length began: to the second, or finer if it is short.
function showStart(time, length = Infinity) {
  if (time < 0) return "";
  if (time < 59.95e6 && length >= time / 10) return showTime(time);
  const step = clamp(10 ** Math.floor(Math.log10(length / 10)), 1, 1e6);
  return showMoment(Math.round(time / step) * step);
}

// To the microsecond, for an axis that is zoomed far in.
function showMoment(time) {
  let rest = Math.round(time);
  const parts = [];
  for (const [unit, size] of [["d", 86400e6], ["h", 3600e6], ["m", 60e6]]) {
    if (rest >= size) parts.push(`${Math.floor(rest / size)}${unit}`);
    rest %= size;
  }
  if (rest > 0 || parts.length === 0) parts.push(`${(rest / 1e6).toFixed(6) * 1}s`);
  return parts.join(" ");
}

function showSize(bytes) {
  if (bytes < 0) return "";
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  return `${showRounded(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function showList(items, most) {
  const rest = items.length > most ? ` and ${showCount(items.length - most)} more` : "";
  return items.slice(0, most).join(", ") + rest;
}
