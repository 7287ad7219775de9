
// Reads the report's data, and draws the page again whenever a control or the theme changes.

const report = JSON.parse(byId("report-data").textContent);

function showPage() {
  const scrolled = window.scrollY;
  const runs = report.runs.filter((run) => run.checkbox.checked);
  const heads = runs.flatMap((run) => [...run.heads, ...run.curves.map((curve) => curve.head)]);
  const view = {
    runs,
    head: choose("head", distinct(heads)),
    axis: choose("axis", [...AXES.keys()], { title: (name) => AXES.get(name) }),
  };
  applyChartTheme();
  showSummary(view);
  showCurves(view);
  showImportance(view);
  showCalibration(view);
  showSlices(view);
  showGrowth(view);
  showFeatures(view);
  showSettings(view, report.settings);
  window.scrollTo(window.scrollX, scrolled);
}

report.runs.forEach((run, index) => {
  run.index = index;
  run.checkbox = Object.assign(element("input"), { type: "checkbox", checked: true });
  byId("runs").append(element("label", "", run.checkbox, runName(run)));
});
document.title = `psctl report: ${report.runs.map((run) => run.name).join(", ")}`;
byId("licence").textContent = JSON.parse(byId("licence-data").textContent);

document.addEventListener("change", ({ target }) => {
  target.dataset.chosen = target.value;
  showPage();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showPage);
for (const event of ["beforeprint", "afterprint"]) {
  window.addEventListener(event, () => {
    document.documentElement.classList.toggle("printing", event === "beforeprint");
    showPage();
  });
}
showPage();
