#pragma once

#include <memory>

#include "engine/plugin/optimizer.h"
#include "engine/plugin/plugin.h"
#include "engine/plugin/row_layout.h"

namespace psctl {

// An accessor plugin with its settings and optimizers. Immutable, so threads may share it.
// psctl/plugin.h describes each call. If the plugin omits an optional function, the method here
// applies the default behavior, unless it says REQUIRES.
class Accessor {
 public:
  // Fails with kInvalidArgument if the plugin rejects the settings or `dim`, and with kFailed if
  // the row layout that it declares is invalid.
  static Result<std::shared_ptr<const Accessor>> Create(
      PluginChoice choice, size_t dim, std::shared_ptr<const Optimizer> scalar_optimizer,
      std::shared_ptr<const Optimizer> vector_optimizer);

  Accessor(const Accessor&) = delete;
  Accessor& operator=(const Accessor&) = delete;
  ~Accessor() { functions().destroy(self_); }

  const PluginChoice& choice() const { return choice_; }
  const Optimizer& scalar_optimizer() const { return *scalar_optimizer_; }
  const Optimizer& vector_optimizer() const { return *vector_optimizer_; }
  const RowLayout& layout() const { return layout_; }

  Status Pull(const psctl_rows& rows, float* out) const;
  Status Push(const psctl_rows& rows, const psctl_push& push) const;

  // REQUIRES: functions().add_differences != nullptr
  Status AddDifferences(const psctl_rows& rows, const psctl_push& push) const;

  // Writes one flag per row to `keep`, which is 0 if the row should be deleted.
  Status EndDay(const psctl_rows& rows, const psctl_step& step, uint8_t* keep) const;
  // Writes one flag per row to `chosen`, which is 0 if the export should leave the row out.
  Status Select(const psctl_rows& rows, psctl_export_kind kind, uint8_t* chosen) const;

  Status Published(const psctl_rows& rows, psctl_export_kind kind) const;

  bool can_score() const { return functions().score != nullptr; }

  // Fails if a score is not a number. REQUIRES: can_score()
  Status Score(const psctl_rows& rows, double* scores) const;

  bool can_upgrade() const { return functions().upgrade != nullptr; }

  // REQUIRES: can_upgrade()
  Status Upgrade(const psctl_old_rows& old, const psctl_rows& rows) const;

  // The plugin's raw function table and instance, for calls that have no wrapper method here.
  const psctl_accessor& functions() const { return choice_.plugin->accessor(); }
  const void* self() const { return self_; }

 private:
  Accessor(PluginChoice choice, void* self) : choice_(std::move(choice)), self_(self) {}
  Status ReadLayout(size_t dim);
  Status Check(const char* call, const char* error) const {
    return choice_.plugin->Check(call, error);
  }

  const PluginChoice choice_;
  void* const self_;
  std::shared_ptr<const Optimizer> scalar_optimizer_;
  std::shared_ptr<const Optimizer> vector_optimizer_;
  RowLayout layout_;
};

}  // namespace psctl
