#include "engine/train/check.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/input/data_profile.h"
#include "engine/input/pass_reader.h"
#include "engine/input/time_split_folders.h"
#include "engine/migrate/warm_start.h"
#include "engine/model/graph_listing.h"
#include "engine/model/net_graph.h"
#include "engine/report/metrics_collector.h"
#include "engine/table/sparse_table.h"
#include "engine/train/plan.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kRowsAtOnce = 50'000;

// The binary, its libraries, and buffers that do not depend on the job.
constexpr double kProcessBytes = 40 << 20;

struct DataScan {
  DataProfile data_profile;
  double row_bytes = 0;  // The memory that all rows take once parsed.
  bool complete = true;
  IdCounts ids = {};  // For evaluation rows: how many ids are absent from the training rows.
};

struct RowsToScan {
  std::string place;
  std::vector<DataFile> files;
  RowFilter wanted;
};

// Counts the ids in `pass` that the training data lacks. If training has many ids, its profile
// keeps only a sample of them, and the count is extrapolated.
void CountIdsBeyond(const Job& job, const DataProfile& train, const Pass& pass, IdCounts* counts) {
  counts->resize(train.features().size() - job.dense.size());
  for (size_t i = 0; i < pass.size(); ++i) {
    for (size_t slot = 0; slot < counts->size(); ++slot) {
      const DistinctCounter& known = train.keys(job.slots[slot].table);
      IdCount& count = (*counts)[slot];
      for (const uint64_t key : pass.At(i).rows.Keys(pass.At(i).row, slot)) {
        ++count.ids;
        if (known.Contains(key) == false) count.unknown += static_cast<double>(known.one_in());
      }
    }
  }
  for (IdCount& count : *counts) count.unknown = std::min(count.unknown, count.ids);
}

// Checks the number of distinct values in each metrics.slice_by column. This is stricter than
// training, which counts them separately for each pass.
Status CheckSlices(const Job& job, const Pass& pass, std::vector<std::set<std::string>>* slices) {
  for (size_t i = 0; i < slices->size(); ++i) {
    for (size_t row = 0; row < pass.size(); ++row) {
      (*slices)[i].emplace(pass.At(row).rows.Text(pass.At(row).row, job.metrics.slices[i]));
    }
    PSCTL_TRY(MetricsCollector::CheckSlices(job, i, (*slices)[i].size()));
  }
  return {};
}

// Profiles up to `max_rows` rows. `train` is the training data's profile, or null when reading the
// training rows themselves.
Result<DataScan> Read(const ReaderEnv& env, const Job& job, const RowsToScan& rows,
                      const DataProfile* train, uint64_t max_rows) {
  DataScan scan = {DataProfile(job, DataProfile::Detail::kDistinct)};
  PassReader reader(env, job, rows.files, {1, Purpose::kProfiling, rows.wanted});
  Pass pass(job);
  std::vector<std::set<std::string>> slices(job.metrics.slices.size());
  do {
    const uint64_t left = max_rows - scan.data_profile.rows();
    scan.complete = left > 0;
    if (left == 0) break;
    PSCTL_TRY(reader.Read({std::min<uint64_t>(left, kRowsAtOnce), size_t{128} << 20}, &pass));
    scan.data_profile.Add(pass);
    if (train != nullptr) CountIdsBeyond(job, *train, pass, &scan.ids);
    PSCTL_TRY(CheckSlices(job, pass, &slices));
    scan.row_bytes += static_cast<double>(pass.bytes());
  } while (pass.size() > 0);
  PSCTL_TRY(scan.data_profile.CheckNotEmpty().At(rows.place));
  if (scan.complete) PSCTL_TRY(scan.data_profile.CheckHasLabels().At(rows.place));
  return scan;
}

double Share(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

Json DescribeRows(const Job& job, const DataScan& scan, size_t files) {
  Json rows = {{"files", files},
               {"rows", scan.data_profile.rows()},
               {"skipped", scan.data_profile.skipped()},
               {"complete", scan.complete}};
  for (size_t head = 0; head < job.heads.size(); ++head) {
    const Head& spec = job.heads[head];
    const DataProfile::Labels& labels = scan.data_profile.labels(head);
    rows[spec.task == Head::Task::kBinary ? "label_rates" : "label_means"][spec.name] =
        labels.mean();
    if (labels.cells < scan.data_profile.rows()) {
      rows["missing_labels"][spec.name] = scan.data_profile.rows() - labels.cells;
    }
  }
  return rows;
}

// The share of a slot's ids that were new when training met them.
TrainingShares SharesOfNewIds(const Job& job, const DataProfile& train) {
  TrainingShares shares;
  for (const DataProfile::Feature& feature :
       std::span(train.features()).subspan(job.dense.size())) {
    shares.push_back(feature.values > 0 ? Share(feature.distinct.count(), feature.values) : 1);
  }
  return shares;
}

Json DescribeFeatures(const Job& job, const DataProfile& data_profile, const IdCounts& eval_ids) {
  Json features = Json::array();
  for (const DataProfile::Feature& feature : data_profile.features()) {
    const size_t slot = features.size() - job.dense.size();
    features.push_back(
        {{"name", feature.name},
         {"kind", feature.dense              ? "dense"
                  : job.slots[slot].sequence ? "list"
                                             : "sparse"},
         {"coverage", Share(feature.rows, data_profile.rows())},
         {"distinct", feature.distinct.count()},
         {"exact", feature.distinct.exact()},
         {"ids_per_row",
          feature.dense ? Json() : Json(Share(feature.values, data_profile.rows()))}});
    if (feature.min <= feature.max) {
      features.back().update({{"min", feature.min}, {"max", feature.max}});
    }
    if (!feature.dense && slot < eval_ids.size()) {
      features.back()["unknown_in_eval"] = eval_ids[slot].share();
    }
  }
  return features;
}

// How one epoch would be divided into passes.
struct Passes {
  uint64_t count = 0;
  double bytes = 0;  // Memory for two of the largest passes, since two are held at a time.
};

// Assumes that all passes of an online job have the same size.
Passes CountOnlinePasses(const Job& job, const DataScan& scan, const std::vector<DataFile>& files) {
  const size_t root_bytes = JoinPath(job.data.train.patterns[0], "x").size() - 1;
  std::set<int64_t> passes;
  for (const DataFile& file : files) {
    const auto split = Period::Parse(file.path.substr(root_bytes, TimeSplitName(0).size()));
    passes.insert(job.online->PassAt(split.value_or(Period()).begin).begin);
  }
  return {passes.size(),
          2 * scan.row_bytes / static_cast<double>(scan.complete ? passes.size() : 1)};
}

Passes CutIntoPasses(const Job& job, const DataScan& scan) {
  const uint64_t rows = scan.data_profile.rows();
  const double row_bytes = scan.row_bytes / static_cast<double>(rows);
  Passes passes;
  double largest = 0;
  for (uint64_t done = 0; done < rows; ++passes.count) {
    const PassLimit limit = TrainingPassLimit(job, done);
    const double fitting = std::max(static_cast<double>(limit.bytes) / row_bytes, 1.0);
    const double size =
        std::min(static_cast<double>(std::min<uint64_t>(limit.rows, rows - done)), fitting);
    largest = std::max(largest, size);
    done += static_cast<uint64_t>(size);
  }
  passes.bytes = row_bytes * std::min(2 * largest, static_cast<double>(rows * job.train.epochs));
  return passes;
}

struct Inheritance {
  Json report;
  std::vector<uint64_t> keys;  // For each table.
  std::vector<std::string> warnings;
};

Result<Inheritance> CheckWarmStart(FileSystem& files, const Job& job, const Plan& plan,
                                   bool verify) {
  Inheritance found = {Json(), std::vector<uint64_t>(job.tables.size()), {}};
  if (!job.train.init_from) return found;
  PSCTL_TRY(WarmStart::With(files, job, plan.shapes, [&](const WarmStart& warm) {
    PSCTL_TRY(warm.CheckNoLabelLeak(plan.train));
    found.report = {{"checkpoint", warm.source().directory}, {"takes", warm.Describe()}};
    for (size_t i = 0; i < found.keys.size(); ++i) found.keys[i] = warm.CountKeys(i);
    found.warnings = warm.Warnings(plan.eval);
    return verify ? warm.source().Verify(files) : Status();
  }));
  return found;
}

std::string AsText(const Json& report) {
  const auto bytes = [](const Json& value) { return HumanBytes(value.get<double>()); };
  std::string text = fmt::format("format: {}\n", report["format"].get<std::string>());
  for (const char* name : {"train", "validation", "eval"}) {
    if (!report.contains(name)) continue;
    const Json& part = report[name];
    text +=
        fmt::format("{}: {}{} rows, files {}", name, part["complete"] == true ? "" : "the first ",
                    part["rows"].dump(), part["files"].dump());
    if (part["skipped"] > 0) text += ", skipped " + part["skipped"].dump();
    const auto add = [&](const char* key, auto describe) {
      if (!part.contains(key)) return;
      for (const auto& [head, value] : part[key].items()) {
        text += fmt::format(", {} {}", Printable(head), describe(value.template get<double>()));
      }
    };
    add("label_rates", [](double rate) { return fmt::format("{:.2f}% positive", 100 * rate); });
    add("label_means", [](double mean) { return fmt::format("{:.6g} on average", mean); });
    add("missing_labels", [](double count) { return fmt::format("missing in {:.0f}", count); });
    text += '\n';
  }
  if (report.contains("init_from")) {
    text += "starts from " + Printable(report["init_from"]["checkpoint"].get<std::string>()) + "\n";
    for (const Json& line : report["init_from"]["takes"]) {
      text += "  " + line.get<std::string>() + "\n";
    }
  }
  text += fmt::format("\n{:24} {:6} {:>9} {:>12} {:>10}  {}\n", "feature", "kind", "coverage",
                      "distinct", "ids a row",
                      report.contains("eval") || report.contains("validation")
                          ? "range, or unknown ids in eval"
                          : "range");
  for (const Json& feature : report["features"]) {
    const Json& ids = feature["ids_per_row"];
    std::string rest = ids.is_null() ? "" : fmt::format(" {:10.2f}", ids.get<double>());
    if (feature.contains("min")) {
      rest = fmt::format("{:13}{:.10g} to {:.10g}", "", feature["min"].get<double>(),
                         feature["max"].get<double>());
    } else if (feature.contains("unknown_in_eval")) {
      rest += fmt::format("  {:.1f}%", 100 * feature["unknown_in_eval"].get<double>());
    }
    text +=
        fmt::format("{:24} {:6} {:8.1f}% {:>12}{}\n", Printable(feature["name"].get<std::string>()),
                    feature["kind"].get<std::string>(), 100 * feature["coverage"].get<double>(),
                    (feature["exact"] == true ? "" : "~") + feature["distinct"].dump(), rest);
  }
  for (const auto& [name, net] : report["nets"].items()) {
    text += fmt::format("\nnet {}: {}, {} weights\n{}", name, net["type"].get<std::string>(),
                        net["weights"].dump(), FormatNodes(net["graph"], 0));
  }
  text += '\n';
  for (const auto& [name, table] : report["tables"].items()) {
    text += fmt::format("table {}: {}{} keys, {}", name, table["exact"] == true ? "" : "~",
                        table["keys"].dump(), bytes(table["bytes"]));
    if (table.contains("disk_bytes")) {
      text += " and up to " + bytes(table["disk_bytes"]) + " on disk";
    }
    text += '\n';
  }
  const Json& memory = report["memory"];
  return text +
         fmt::format("memory: about {} (tables {}, passes {}, nets {}); this process may use {}\n",
                     bytes(memory["total"]), bytes(memory["tables"]), bytes(memory["passes"]),
                     bytes(memory["nets"]), bytes(memory["machine"]));
}

}  // namespace

Result<std::string> CheckJob(const ReaderEnv& env, const Job& job, const CheckOptions& options) {
  PSCTL_ASSIGN(Plan plan, Plan::Of(env, job, options.memory_bytes));
  if (job.online) {
    PSCTL_ASSIGN(plan.train, TimeSplitFolders(env.files, job).ListReadyFiles());
    if (plan.train.empty()) {
      return BadData("{}: the job is sound, but no split with a file is done yet",
                     job.data.train.place);
    }
  }
  PSCTL_ASSIGN(const Inheritance inherited,
               CheckWarmStart(env.files, job, plan, !options.max_rows));
  std::vector<std::string> warnings = plan.warnings;
  AppendAll(inherited.warnings, &warnings);
  const uint64_t max_rows = options.max_rows.value_or(UINT64_MAX);
  PSCTL_ASSIGN(const DataScan train, Read(env, job,
                                          {job.data.train.place, plan.train,
                                           plan.holdout ? plan.holdout->TrainingRows() : nullptr},
                                          nullptr, max_rows));
  for (const std::string& warning : train.data_profile.Warnings()) {
    warnings.push_back("data.train: " + warning);
  }
  Json report = {
      {"format", job.data.format == DataSpec::Format::kAuto ? "csv, tsv, jsonl or parquet"
                                                            : DataSpec::NameOf(job.data.format)},
      {"train", DescribeRows(job, train, plan.train.size())}};
  std::vector<std::pair<std::string, RowsToScan>> evaluations;
  if (plan.holdout) {
    const auto first_file = plan.train.begin() + static_cast<ptrdiff_t>(plan.holdout->first_file());
    evaluations.push_back(
        {"validation",
         {"data.validation", {first_file, plan.train.end()}, plan.holdout->HeldOutRows()}});
  }
  if (!plan.eval.empty()) {
    evaluations.push_back({"eval", {job.data.eval.place, plan.eval, nullptr}});
  }
  IdCounts eval_ids;
  for (const auto& [name, rows] : evaluations) {
    PSCTL_ASSIGN(const DataScan eval, Read(env, job, rows, &train.data_profile, max_rows));
    std::vector<std::string> own = eval.data_profile.Warnings();
    // Warn only after a full scan without a warm start: otherwise the unread rows, or the run of
    // train.init_from, may contain the unknown ids.
    const auto unknown = WarnOfUnknownIds(job, eval.ids, SharesOfNewIds(job, train.data_profile));
    if (unknown && train.complete && !job.train.init_from) own.push_back(*unknown);
    for (const std::string& warning : own) {
      warnings.push_back(fmt::format("data.{}: {}", name, warning));
    }
    report[name] = DescribeRows(job, eval, rows.files.size());
    eval_ids = eval.ids;
  }
  if (job.train.init_from) report["init_from"] = inherited.report;
  report["features"] = DescribeFeatures(job, train.data_profile, eval_ids);
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    PSCTL_ASSIGN(const Graph graph, ScoringGraph(job, phase));
    report["nets"][job.phases[phase].name] = {{"type", job.phases[phase].model.type},
                                              {"weights", graph.shape.weight_count},
                                              {"graph", ListNodes(graph)}};
  }

  report["tables"] = Json::object();
  double tables = 0;
  for (size_t i = 0; i < job.tables.size(); ++i) {
    const DistinctCounter& keys = train.data_profile.keys(i);
    const TableSpec& table = job.tables[i];
    const double all =
        SparseTable::EstimateBytes(table.accessor->layout(), keys.count() + inherited.keys[i]);
    const double bytes = std::min(
        all, static_cast<double>(table.max_bytes.value_or(table.cache_bytes.value_or(UINT64_MAX))));
    report["tables"][job.tables[i].name] = {
        {"keys", keys.count()}, {"exact", keys.exact()}, {"bytes", std::llround(bytes)}};
    if (table.cache_bytes) report["tables"][table.name]["disk_bytes"] = std::llround(2 * all);
    tables += bytes;
  }
  const Passes passes =
      job.online ? CountOnlinePasses(job, train, plan.train) : CutIntoPasses(job, train);
  const double total = kProcessBytes + tables + passes.bytes + plan.net_bytes;
  report["passes_per_epoch"] = passes.count;
  report["memory"] = {{"total", std::llround(total)},
                      {"tables", std::llround(tables)},
                      {"passes", std::llround(passes.bytes)},
                      {"nets", std::llround(plan.net_bytes)},
                      {"machine", options.memory_bytes}};
  if (total > static_cast<double>(options.memory_bytes)) {
    warnings.emplace_back("the job needs more memory than this process may use");
  }
  const auto lag = job.LagWarning(job.served_phase,
                                  std::min<uint64_t>(passes.count * job.train.epochs,
                                                     job.train.max_passes.value_or(UINT64_MAX)),
                                  train.data_profile.rows() * job.train.epochs);
  if (lag && train.complete && !job.train.init_from) warnings.push_back(*lag);

  for (const std::string& warning : warnings) env.logger->Warning(warning);
  report["warnings"] = warnings;
  return options.json ? report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"
                      : AsText(report);
}

}  // namespace psctl
