#pragma once

#include <map>

#include "engine/job/job.h"
#include "engine/publish/gate_series.h"

namespace psctl {

// Keeps bad data out of the model, and bad models from being published. A pass is screened before
// it is trained, so a rejected pass leaves nothing to undo. The model is checked after training.
// man/psctl-gate.7.md gives the rules. All state is in the manifest, so it survives a resume.
class Gate {
 public:
  // Both must outlive the gate. REQUIRES: the job publishes.
  Gate(const Job& job, proto::GateHistory* history);

  // How many of a pass's rows to score before it is trained.
  static size_t RowsToScreen(const Job& job);
  // How many to score afterwards.
  static constexpr size_t kRowsToCheck = 16384;

  // Prepares a history for a model that has been migrated.
  static void NoteMigration(const Job& job, proto::GateHistory* history);

  struct Screening {
    bool rejected = false;
    // A pass with faults is still trained on if they have persisted.
    std::vector<std::string> faults;
  };

  // Screens a pass, and adds it to the history unless it is rejected. `accepted` means that the
  // user has approved the pass. REQUIRES: publish.gate is on, and the pass has rows.
  Screening Screen(const PassProfile& profile, bool accepted);

  // Returns the reasons not to publish the model, if any. `trained` are the pass's training scores
  // for the first head of the served phase. `rescored` are each head's scores after training, and
  // are empty unless publish.gate is on and the pass has rows.
  std::vector<std::string> CheckModel(const Scores& trained, const std::vector<Scores>& rescored);

 private:
  struct Finding {
    GateSeries* series;
    std::optional<Observation> observation;
    std::string fault = {};  // Empty if the measure is normal.
    bool may_last = true;    // Whether the fault could be a lasting change in the data.
  };

  GateSeries* SeriesOf(const std::string& name);
  GateSeries* SeriesOf(const char* measure, const Head& head);
  Finding ScreenRate(const Head& head, PassProfile::Share share);
  Finding ScreenMean(const Head& head, const Moments& labels, bool labels_vary);
  void ScreenLabels(const PassProfile& profile, std::vector<Finding>* findings);
  std::optional<Finding> ScreenShare(const std::string& series, PassProfile::Share share,
                                     double least_of_usual, const std::string& what);
  void ScreenFeatures(const PassProfile& profile, std::vector<Finding>* findings);
  void ScreenScores(const PassProfile& profile, std::vector<Finding>* findings);

  const Job& job_;
  const GateSpec& spec_;
  proto::GateHistory* const history_;
  std::map<std::string, GateSeries*> by_name_;
};

}  // namespace psctl
