#pragma once

#include <string>
#include <vector>

#include "engine/report/importance.h"

namespace psctl {

// How a report measures each run's model.
struct AnalysisOptions {
  std::vector<std::string> eval;      // Patterns of files to score instead of the run's own.
  std::vector<std::string> slice_by;  // By default the job's, or else some of its features.
  SampleOptions sample;               // With 0 rows, no model is loaded.
  Placement placement;
};

}  // namespace psctl
