#pragma once

#include <memory>

#include "engine/ps/fabric.h"

namespace psctl {

// A trainer's ways to the others of its generation, one for each thread that needs one.
struct Team {
  static Result<Team> Connect(Fabric& fabric) {
    Team team;
    PSCTL_ASSIGN(team.main, fabric.ConnectGroup(Mailbox::kMain));
    PSCTL_ASSIGN(team.training_rows, fabric.ConnectGroup(Mailbox::kTrainingRows));
    PSCTL_ASSIGN(team.evaluation_rows, fabric.ConnectGroup(Mailbox::kEvaluationRows));
    return team;
  }

  std::unique_ptr<Group> main;
  std::unique_ptr<Group> training_rows;
  std::unique_ptr<Group> evaluation_rows;
};

}  // namespace psctl
