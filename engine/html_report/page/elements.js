// Text, tables and controls. Users' text reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const isNumber = (value) => typeof value === "number";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// The metrics, in the order in which they are offered.
const METRICS = new Map([
  ["auc", "AUC"],
  ["logloss", "Log loss"],
  ["ne", "Normalised entropy"],
  ["r2", "R²"],
  ["rmse", "RMSE"],
  ["mae", "MAE"],
  ["loss", "Loss"],
  ["copc", "COPC"],
  ["uauc", "AUC within users"],
  ["wuauc", "Weighted AUC within users"],
  ["ndcg", "NDCG"],
  ["hit_rate", "Hit rate"],
  ["actual", "Mean label"],
  ["predicted", "Mean prediction"],
  ["speed", "Rows a second"],
]);

// Returns a function that formats a number, or gives a dash for anything else.
function formatter(options) {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (isNumber(value) ? format.format(value) : "–");
}

const digits = (count) => ({ minimumSignificantDigits: count, maximumSignificantDigits: count });
const decimals = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });
const formatCount = formatter(decimals(0));
const formatCompact = formatter({ notation: "compact", maximumSignificantDigits: 6 });
const formatMean = formatter(decimals(2));
const formatShare = formatter({ style: "percent", ...decimals(1) });
const formatChange = formatter({ signDisplay: "exceptZero", ...decimals(4) });

function formatScore(value) {
  return Math.abs(value) >= 1000 ? formatCount(value) : formatter(digits(4))(value);
}

// Gives an estimate no more decimals than its error leaves room for.
function formatEstimate(value, error) {
  const count = error > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(error)), 0), 12) : 0;
  const signed = formatter({ signDisplay: "exceptZero", ...decimals(count) });
  return `${signed(value)} ± ${formatter(decimals(count))(error)}`;
}

function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${unit}`;
}

const COLOURS = 8;
const SHAPES = [["circle", "●"], ["triangle", "▲"], ["rect", "■"], ["rectRot", "◆"]];
const colourName = (run) => `--run-${run.index % COLOURS}`;
const shapeOf = (run) => SHAPES[(run.index + Math.floor(run.index / COLOURS)) % SHAPES.length];

function runName(run) {
  const mark = element("span", "mark", shapeOf(run)[1]);
  mark.style.color = `var(${colourName(run)})`;
  mark.setAttribute("aria-hidden", "true");
  return element("span", "", mark, run.name);
}

function shareWithBar(share) {
  const bar = element("span", "share");
  bar.style.setProperty("--share", `${100 * share}%`);
  return element("span", "", formatShare(share), bar);
}

// A column has a title, and a function that gives a row's cell as text or as an element.
const textColumn = (title, cell) => ({ title, cell, className: "" });
const numberColumn = (title, cell) => ({ title, cell, className: "number" });

function showTable(section, columns, rows) {
  const line = (tag, content) =>
    element("tr", "", ...columns.map((column) => element(tag, column.className, content(column))));
  const body = element("tbody");
  for (const row of rows) body.append(line("td", (column) => column.cell(row)));
  const head = element("thead", "", line("th", (column) => column.title));
  const holder = byId(section).querySelector(".table");
  holder.replaceChildren(rows.length > 0 ? element("table", "", head, body) : "");
}

const note = (...parts) => element("p", "", ...parts);
const warning = (...parts) => element("p", "warning", ...parts);

function showNotes(section, notes) {
  byId(section).querySelector(".notes").replaceChildren(...notes);
}

// Offers `values` in a list, and returns the chosen one: the reader's last choice if that is among
// them, or else the one at `position`. A list without a choice is hidden.
function choose(id, values, { title = (value) => value, position = 0 } = {}) {
  const select = byId(id);
  select.replaceChildren(...values.map((value) => new Option(title(value), value)));
  const last = values.indexOf(select.dataset.chosen);
  select.selectedIndex = last >= 0 ? last : Math.min(position, values.length - 1);
  select.parentElement.hidden = values.length < 2;
  return values[select.selectedIndex];
}

// Like choose, among the metrics that any of the objects `scores` has.
function chooseMetric(id, scores, position) {
  const names = [...METRICS.keys()].filter((name) => scores.some((each) => name in each));
  return choose(id, names, { title: (name) => METRICS.get(name), position });
}
