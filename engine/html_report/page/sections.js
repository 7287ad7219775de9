
// A function for each section. Each takes the view: the runs that are shown, the chosen head, and
// the axis that curves run along.

const AXES = new Map([["rows", "Rows trained"], ["pass", "Passes"]]);

// The runs that have been scored with the chosen head, each with that head's results.
function scoredRuns(view) {
  return view.runs.flatMap((run) => {
    const head = run.analysis?.heads.find((each) => each.name === view.head);
    return head ? [{ run, head }] : [];
  });
}

function problemNotes(runs, part) {
  return runs
    .filter((run) => run.problems[part])
    .map((run) => warning(runName(run), `: ${run.problems[part]}`));
}

// What every section that shows scores must say of the runs that lack them, or that they flatter.
function scoreNotes(view, runs = view.runs) {
  return runs.flatMap((run) => {
    if (!run.analysis) return [warning(runName(run), " was not scored; see the top of the page.")];
    if (!run.heads.includes(view.head)) return [note(runName(run), " lacks this head.")];
    if (!run.analysis.trained_on) return [];
    return [warning(runName(run), " is scored on training rows, which flatters it.")];
  });
}

function describeRows({ rows, rows_read: read, read_all: readAll, source }) {
  if (rows === read && readAll) return `all ${formatCount(rows)} rows in ${source}`;
  const pool = readAll ? `the ${formatCount(read)}` : `${formatCount(read)} at the files' starts`;
  return `a sample of ${formatCount(rows)} rows, out of ${pool} in ${source}`;
}

function showSummary(view) {
  const scores = new Map(scoredRuns(view).map(({ run, head }) => [run, head.scores]));
  const has = (name) => [...scores.values()].some((each) => name in each);
  const metrics = has("loss") ? ["r2", "rmse", "mae", "copc"] : ["auc", "logloss", "ne", "copc"];
  const countKeys = (run) =>
    "passes" in run ? run.tables.reduce((sum, table) => sum + table.keys, 0) : undefined;
  showTable("summary", [
    textColumn("Run", runName),
    textColumn("Model", (run) => run.model ?? "–"),
    numberColumn("Passes", (run) => formatCount(run.passes)),
    numberColumn("Rows trained", (run) => formatCount(run.rows)),
    numberColumn("Keys", (run) => formatCount(countKeys(run))),
    numberColumn("Scored at pass", (run) => formatCount(run.analysis?.pass)),
    ...metrics.filter(has).map((name) =>
      numberColumn(METRICS.get(name), (run) => formatScore(scores.get(run)?.[name]))),
  ], view.runs);

  const scored = [...scores.keys()];
  const sources = distinct(scored.map((run) => describeRows(run.analysis)));
  const notes = sources.length === 1
    ? [note(`Scored on ${sources[0]}.`)]
    : scored.map((run) => note(runName(run), ` is scored on ${describeRows(run.analysis)}.`));
  if (distinct(scored.map((run) => run.analysis.rows_hash)).length > 1) {
    notes.push(warning(
      "These runs are scored on different rows, so their scores may not be comparable. " +
      "To score all on the same rows, give psctl report --eval FILE."));
  }
  const withAnalysis = view.runs.filter((run) => run.analysis);
  showNotes("summary", [
    ...notes, ...scoreNotes(view, withAnalysis), ...problemNotes(view.runs, "model"),
  ]);
}

function nameOfEvent(run, event) {
  if (event === "train") return "training";
  return event === "validation" || run.eval_is_held_out ? "held out" : "evaluation";
}

function curveDataset(view, run, curve, metric) {
  const points = curve.metrics[metric].map((y, i) => ({
    x: curve[view.axis][i],
    y,
    text: `${formatScore(y)} at pass ${curve.pass[i]} ${curve.split[i]}`.trim(),
  }));
  const style = { label: `${run.name}, ${nameOfEvent(run, curve.event)}` };
  if (curve.event === "validation") style.borderDash = [2, 3];
  if (curve.event === "train") {
    Object.assign(style, { borderWidth: 1.5, backgroundColor: themeColour("--card") });
    if (run.curves.some((other) => other.event !== "train")) style.borderDash = [6, 4];
  }
  return runDataset(run, points.filter((point) => isNumber(point.y)), style);
}

function showCurves(view) {
  const ofHead = view.runs.flatMap((run) =>
    run.curves.filter((curve) => curve.head === view.head).map((curve) => ({ run, curve })));
  const phasesOf = (run) => distinct(run.curves.map((curve) => curve.phase));
  const named = distinct(view.runs.map(phasesOf).filter((phases) => phases.length > 1).flat());
  const phase = choose("phase", ["", ...named], { title: (name) => name || "the served one" });
  const shown = ofHead.filter(({ run, curve }) =>
    curve.phase === (phasesOf(run).includes(phase) ? phase : run.served_phase ?? phasesOf(run)[0]));

  ["left", "right"].forEach((side, position) => {
    const all = shown.map(({ curve }) => curve.metrics);
    const metric = chooseMetric(`${side}-metric`, all, position);
    const datasets = shown
      .filter(({ curve }) => metric in curve.metrics)
      .map(({ run, curve }) => curveDataset(view, run, curve, metric));
    showChart(`${side}-chart`, "line", datasets, {
      x: countAxis(AXES.get(view.axis)),
      y: valueAxis(METRICS.get(metric)),
    });
  });

  const has = (event) => shown.some(({ curve }) => curve.event === event);
  const help = [
    has("eval") ? "Solid lines are evaluations. Dashed lines and hollow points are" : "These are",
    "training rows, each scored before it is learnt.",
  ];
  if (has("validation")) help.push("Dotted lines are held-out rows.");
  const most = Math.max(...shown.map(({ curve }) => curve.passes_in_point));
  if (most > 1) help.push(`A point is the mean of up to ${formatCount(most)} passes.`);
  byId("curves-help").textContent = shown.length > 0 ? help.join(" ") : "No pass has ended yet.";
  showNotes("curves", problemNotes(view.runs, "curves"));
}

function showImportance(view) {
  const MOST_COLUMNS = 15;
  const scored = scoredRuns(view);
  const ranked = distinct(scored
    .flatMap(({ head }) => head.importance)
    .sort((a, b) => b.increase - a.increase)
    .map((each) => each.column));
  const columns = ranked.slice(0, MOST_COLUMNS);
  const datasets = scored.map(({ run, head }) => runDataset(
    run,
    head.importance.filter((each) => columns.includes(each.column)).map((each) => ({
      x: each.increase,
      y: each.column,
      margin: 2 * each.error,
      text: `${each.column} ${formatEstimate(each.increase, 2 * each.error)}`,
    })),
    { borderWidth: 0, maxBarThickness: 22 }));
  const isNumeric = scored.some(({ head }) => "loss" in head.scores);
  showChart("importance-chart", "bar", datasets, {
    x: valueAxis(`Increase in the ${isNumeric ? "loss" : "log loss"}`, fitted(datasets, "x", 0)),
    y: nameAxis(columns),
  }, 60 + columns.length * (10 + 7 * scored.length));

  const notes = scoreNotes(view);
  if (ranked.length > columns.length) {
    notes.push(note(`The first ${columns.length} of ${ranked.length} columns. Features has all.`));
  }
  for (const { run, head } of scored) {
    if (run.analysis.importance_problem) {
      notes.push(warning(runName(run), `: ${run.analysis.importance_problem}`));
    } else if (head.importance_rows < head.scores.examples) {
      notes.push(note(runName(run), `: measured on ${formatCount(head.importance_rows)} rows.`));
    }
  }
  showNotes("importance", notes);
}

function showCalibration(view) {
  const datasets = scoredRuns(view).map(({ run, head }) => runDataset(
    run,
    head.calibration.map((group) => ({
      x: group.predicted,
      y: group.actual,
      margin: 2 * group.error,
      text: `predicted ${formatScore(group.predicted)}, actual ${formatScore(group.actual)}, ` +
        `in ${formatCount(group.rows)} rows`,
    }))));
  const predictions = datasets.flatMap((dataset) => dataset.data.map((point) => point.x));
  const ends = [Math.min(...predictions), Math.max(...predictions)].filter(Number.isFinite);
  const diagonal = {
    data: ends.map((x) => ({ x, y: x })),
    borderColor: themeColour("--muted"),
    borderWidth: 1,
    borderDash: [4, 4],
    pointRadius: 0,
    pointHoverRadius: 0,
  };
  showChart("calibration-chart", "line", [...datasets, diagonal], {
    x: valueAxis(METRICS.get("predicted")),
    y: valueAxis(METRICS.get("actual"), fitted(datasets, "y", ...ends)),
  });
  showNotes("calibration", scoreNotes(view));
}

function showSlices(view) {
  const all = scoredRuns(view).flatMap(({ run, head }) =>
    head.slicings.map((slicing) => ({ run, ...slicing })));
  const column = choose("slice-column", distinct(all.map((slicing) => slicing.column)));
  const shown = all.filter((slicing) => slicing.column === column);
  const rows = shown.flatMap(({ run, slices }) => slices.map((slice) => ({ run, ...slice })));
  const metric = chooseMetric("slice-metric", rows.map((row) => row.scores), 0);
  const isRest = (label) => label === "(other values)";
  const labels = distinct(rows.map((row) => row.label)).sort((a, b) => isRest(a) - isRest(b));
  const datasets = shown.map(({ run, slices }) => runDataset(
    run,
    slices.filter(({ scores }) => metric in scores).map(({ label, scores }) => ({
      x: scores[metric],
      y: label,
      text: `${label}: ${formatScore(scores[metric])} in ${formatCount(scores.examples)} rows`,
    })),
    { showLine: false, pointRadius: 4 }));
  showChart("slices-chart", "line", datasets, {
    x: valueAxis(METRICS.get(metric)),
    y: { ...nameAxis(labels), title: { display: true, text: column } },
  }, 60 + 17 * labels.length);

  rows.sort((a, b) => labels.indexOf(a.label) - labels.indexOf(b.label));
  byId("slices").querySelector("details").hidden = rows.length === 0;
  showTable("slices", [
    textColumn(column, (row) => row.label),
    textColumn("Run", (row) => runName(row.run)),
    numberColumn("Rows", (row) => formatCount(row.scores.examples)),
    ...distinct([metric, "actual", "predicted"]).map((name) =>
      numberColumn(METRICS.get(name), (row) => formatScore(row.scores[name]))),
  ], rows);
  showNotes("slices", scoreNotes(view));
}

function showGrowth(view) {
  const all = view.runs.flatMap((run) => run.tables.map((table) => ({ run, ...table })));
  const name = choose("growth-table", distinct(all.map((table) => table.name)));
  const shown = all.filter((table) => table.name === name);
  const datasets = shown.map(({ run, growth }) => runDataset(run, growth.map((point) => ({
    x: point[view.axis],
    y: point.keys,
    text: `${formatCount(point.keys)} keys at pass ${point.pass}`,
  }))));
  showChart("growth-chart", "line", datasets, {
    x: countAxis(AXES.get(view.axis)),
    y: countAxis("Keys"),
  });
  showTable("growth", [
    textColumn("Run", (table) => runName(table.run)),
    textColumn("Table", (table) => table.name),
    numberColumn("Width", (table) => formatCount(table.dim)),
    numberColumn("Keys", (table) => formatCount(table.keys)),
    numberColumn("On disk", (table) => formatBytes(table.bytes)),
  ], shown);
  const bare = view.runs.filter((run) => run.tables.length === 0 && !run.problems.tables);
  showNotes("growth", [
    ...bare.map((run) => note(runName(run), " has no table.")),
    ...problemNotes(view.runs, "tables"),
  ]);
}

function showFeatures(view) {
  const scored = scoredRuns(view);
  const name = choose("features-run", scored.map(({ run }) => run.name));
  const { run, head } = scored.find((each) => each.run.name === name) ?? {};
  const importance = new Map(head?.importance.map((each) => [each.column, each]));
  const rows = (run?.analysis.features ?? []).map((feature) =>
    ({ ...importance.get(feature.column), ...feature }));
  const rank = (row) => row.increase ?? -Number.MAX_VALUE;
  rows.sort((a, b) => rank(b) - rank(a));
  const columns = [
    textColumn("Feature", (row) => row.name),
    textColumn("Kind", (row) => row.kind),
    numberColumn("Coverage", (row) => shareWithBar(row.coverage)),
    numberColumn("Ids a row", (row) => formatMean(row.ids_in_row)),
    numberColumn("Distinct ids", (row) => formatCount(row.distinct)),
    numberColumn("Unknown ids", (row) => formatShare(row.unknown)),
    numberColumn("Loss when shuffled", (row) =>
      isNumber(row.increase) ? formatEstimate(row.increase, 2 * row.error) : "–"),
  ];
  if (rows.some((row) => isNumber(row.auc_drop))) {
    columns.push(numberColumn("AUC when shuffled", (row) =>
      isNumber(row.auc_drop) ? formatChange(-row.auc_drop) : "–"));
  }
  showTable("features", columns, rows);
  showNotes("features", scoreNotes(view, run ? [run] : view.runs));
}

function showSettings(view, settings) {
  const runs = view.runs.filter((run) => !run.problems.settings);
  const choices = runs.length > 1 ? ["what differs", "all"] : ["all"];
  const showsAll = choose("settings-shown", choices) === "all";
  const differs = (row) => distinct(runs.map((run) => row.variants[run.index])).length > 1;
  const isSet = (row) => runs.some((run) => row.values[run.index] !== null);
  const rows = settings.filter(showsAll ? isSet : differs);
  showTable("settings", [
    textColumn("Setting", (row) => row.name),
    ...runs.map((run) => textColumn(runName(run), (row) => row.values[run.index] ?? "–")),
  ], rows);
  showNotes("settings", [
    ...(rows.length === 0 && runs.length > 1 ? [note("These runs have the same settings.")] : []),
    ...problemNotes(view.runs, "settings"),
  ]);
}
