
// The look that all charts share, on top of Chart.js.

const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function applyChartTheme() {
  Chart.defaults.animation = false;
  Chart.defaults.locale = "en";
  Chart.defaults.maintainAspectRatio = false;
  Chart.defaults.color = themeColour("--muted");
  Chart.defaults.borderColor = themeColour("--line");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.plugins.legend.display = false; // The page's header is the legend.
}

// Draws a whisker through each point that has a `margin`, along the axis of the values.
const whiskers = {
  id: "whiskers",
  afterDatasetDraw(chart, { index, meta }) {
    const dataset = chart.data.datasets[index];
    const { ctx, scales } = chart;
    const axis = meta.vScale.axis;
    ctx.save();
    ctx.strokeStyle = meta.type === "bar" ? themeColour("--text") : dataset.borderColor;
    ctx.lineWidth = 1;
    ctx.beginPath();
    dataset.data.forEach((point, i) => {
      if (!point.margin) return;
      const [from, to] = [-point.margin, point.margin].map((offset) => ({
        ...meta.data[i].getProps(["x", "y"]),
        [axis]: scales[axis].getPixelForValue(point[axis] + offset),
      }));
      ctx.moveTo(from.x, from.y);
      ctx.lineTo(to.x, to.y);
    });
    ctx.stroke();
    ctx.restore();
  },
};

// Each point is {x, y, text}, where `text` is for its tooltip.
function runDataset(run, points, more = {}) {
  const colour = themeColour(colourName(run));
  return {
    label: run.name,
    data: points,
    borderColor: colour,
    backgroundColor: colour,
    borderWidth: 2,
    pointStyle: shapeOf(run)[0],
    pointRadius: points.length > 40 ? 0 : 3.5,
    pointHoverRadius: 5,
    ...more,
  };
}

function valueAxis(title, more = {}) {
  return {
    type: "linear",
    title: { display: true, text: title },
    grid: { drawBorder: false },
    ticks: { maxTicksLimit: 8 },
    ...more,
  };
}

function countAxis(title) {
  const ticks = { maxTicksLimit: 8, precision: 0, callback: formatCompact };
  return valueAxis(title, { ticks, beginAtZero: true });
}

function nameAxis(labels) {
  const shorten = (text) => (text.length > 24 ? `${text.slice(0, 23)}…` : text);
  return {
    type: "category",
    labels,
    offset: true,
    grid: { drawBorder: false, drawTicks: false, offset: true },
    ticks: { autoSkip: false, padding: 8, callback: (position) => shorten(labels[position]) },
  };
}

// Options that fit an axis to the points with their whiskers, and to the values `also`.
function fitted(datasets, axis, ...also) {
  const ends = datasets.flatMap((dataset) => dataset.data).flatMap((point) =>
    [point[axis] - point.margin, point[axis] + point.margin]).concat(also);
  const [min, max] = [Math.min(...ends), Math.max(...ends)];
  const room = (max - min) / 40;
  if (!(room > 0)) return {};
  return { min: min - room, max: max + room, ticks: { maxTicksLimit: 8, includeBounds: false } };
}

// Replaces the chart on a canvas. A chart without points is hidden.
function showChart(id, type, datasets, scales, leastHeight = 0) {
  const canvas = byId(id);
  Chart.getChart(canvas)?.destroy();
  const holder = canvas.parentElement;
  holder.hidden = datasets.every((dataset) => dataset.data.length === 0);
  holder.style.minHeight = `${leastHeight}px`;
  if (holder.hidden) return;
  const tooltip = {
    filter: (item) => item.raw.text !== undefined,
    callbacks: { title: () => "", label: (item) => `${item.dataset.label}: ${item.raw.text}` },
  };
  new Chart(canvas, {
    type,
    data: { datasets },
    options: {
      indexAxis: scales.y.type === "category" ? "y" : "x",
      interaction: { mode: "nearest", axis: "xy", intersect: false },
      plugins: { tooltip },
      scales,
    },
    plugins: [whiskers],
  });
}
