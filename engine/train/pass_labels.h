// Label statistics of a pass, taken before it is trained. They give the nets' initial biases, and
// reveal data that could only produce a bad model.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"

namespace psctl {

class PassLabels {
 public:
  // Counts the labels of all trainers, which must all call this. `job` must outlive the result.
  static Result<PassLabels> Of(const Job& job, const Pass& pass, Group& group);

  // For each head, the output of the net that predicts the pass's mean label.
  std::vector<float> BaseOutputs() const;

  // Adds the pass to the manifest's label history. Fails with kBadData if the history shows that
  // the rows are sorted by a label, or that a label column is empty.
  Status AddTo(proto::Manifest* manifest) const;

 private:
  struct Count {
    void Add(const Count& other);

    uint64_t rows = 0;       // That the head is trained on.
    uint64_t positives = 0;  // As in LabelHistory.
    double weight = 0;
    double sum = 0;  // The weighted sum of what BaseOutputs needs of each label.
    uint64_t unlabelled = 0;
    uint64_t empty_cells = 0;
  };

  PassLabels(const Job& job, double progress) : job_(&job), progress_(progress) {}

  Count Total(size_t head) const;

  const Job* job_;
  double progress_;
  std::vector<Count> counts_;  // [segments][heads], in the order of training.
};

// Fails with kBadData if the run has had nothing to learn from: every row had weight 0, or no label
// ever varied. Also fails if a label column has been empty throughout.
Status CheckLabelsTeach(const Job& job, const proto::Manifest& manifest);

}  // namespace psctl
