#pragma once

#include <memory>

#include "engine/ps/post_office.h"

namespace psctl {

// A trainer's ways to the others of its generation, one for each thread that needs one.
struct Team {
  static Result<Team> Connect(const Cluster& cluster, size_t rank, size_t trainers) {
    Team team;
    PSCTL_ASSIGN(team.main, ConnectGroup(cluster, Mailbox::kMain, rank, trainers));
    PSCTL_ASSIGN(team.training_rows, ConnectGroup(cluster, Mailbox::kTrainingRows, rank, trainers));
    PSCTL_ASSIGN(team.evaluation_rows,
                 ConnectGroup(cluster, Mailbox::kEvaluationRows, rank, trainers));
    return team;
  }

  std::unique_ptr<Group> main;
  std::unique_ptr<Group> training_rows;
  std::unique_ptr<Group> evaluation_rows;
};

}  // namespace psctl
