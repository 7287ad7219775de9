#include "engine/plugin/accessor.h"

#include <algorithm>
#include <cmath>

#include "engine/plugin/abi.h"

namespace psctl {

Result<std::shared_ptr<const Accessor>> Accessor::Create(
    PluginChoice choice, size_t dim, std::shared_ptr<const Optimizer> scalar_optimizer,
    std::shared_ptr<const Optimizer> vector_optimizer) {
  std::vector<const char*> texts;
  const psctl_values values = choice.Values(&texts);
  const psctl_accessor_config config = {sizeof(psctl_accessor_config), static_cast<uint32_t>(dim),
                                        &values, &scalar_optimizer->bound(),
                                        &vector_optimizer->bound()};
  void* self = nullptr;
  const Status created =
      choice.plugin->Check("create", choice.plugin->accessor().create(&config, &self));
  if (!created.ok()) return InvalidArgument("{}", created.message());
  const std::shared_ptr<Accessor> accessor(new Accessor(std::move(choice), self));
  accessor->scalar_optimizer_ = std::move(scalar_optimizer);
  accessor->vector_optimizer_ = std::move(vector_optimizer);
  PSCTL_TRY(accessor->ReadLayout(dim));
  return std::shared_ptr<const Accessor>(accessor);
}

Status Accessor::ReadLayout(size_t dim) {
  const psctl_layout* given = functions().layout(self_);
  if (given == nullptr || given->size == 0) return Check("layout", "it gives none, or no size");
  const auto layout = CopyStruct<psctl_layout>(given);
  if (layout.input_count > RowLayout::kMaxInputs || layout.field_count > RowLayout::kMaxFields) {
    return Check("layout", fmt::format("at most {} inputs and {} fields are allowed",
                                       RowLayout::kMaxInputs, RowLayout::kMaxFields)
                               .c_str());
  }
  const auto name = [](const char* text) { return text == nullptr ? "" : text; };
  layout_.dim = dim;
  layout_.head_bytes = layout.head_bytes;
  layout_.tail_bytes = layout.tail_bytes;
  layout_.count_columns = layout.count_columns;
  for (const psctl_input& input : CopyStructs(layout.inputs, layout.input_count)) {
    layout_.inputs.push_back({name(input.name), input.merge});
  }
  for (const psctl_field& field : CopyStructs(layout.fields, layout.field_count)) {
    layout_.fields.push_back(
        {name(field.name), field.type, field.flags, field.offset, field.count});
  }
  const Status valid = layout_.Validate();
  return Check("layout", valid.ok() ? nullptr : valid.message().c_str());
}

Status Accessor::Pull(const psctl_rows& rows, float* out) const {
  return Check("pull", functions().pull(self_, &rows, out));
}

Status Accessor::Push(const psctl_rows& rows, const psctl_push& push) const {
  return Check("push", functions().push(self_, &rows, &push));
}

Status Accessor::AddDifferences(const psctl_rows& rows, const psctl_push& push) const {
  return Check("add_differences", functions().add_differences(self_, &rows, &push));
}

Status Accessor::EndDay(const psctl_rows& rows, const psctl_step& step, uint8_t* keep) const {
  std::fill_n(keep, rows.count, 1);
  if (functions().end_day == nullptr) return {};
  return Check("end_day", functions().end_day(self_, &rows, &step, keep));
}

Status Accessor::Select(const psctl_rows& rows, psctl_export_kind kind, uint8_t* chosen) const {
  std::fill_n(chosen, rows.count, 1);
  if (functions().select == nullptr) return {};
  return Check("select", functions().select(self_, &rows, kind, chosen));
}

Status Accessor::Published(const psctl_rows& rows, psctl_export_kind kind) const {
  if (functions().published == nullptr) return {};
  return Check("published", functions().published(self_, &rows, kind));
}

Status Accessor::Score(const psctl_rows& rows, double* scores) const {
  PSCTL_TRY(Check("score", functions().score(self_, &rows, scores)));
  const bool nan = std::any_of(scores, scores + rows.count, [](double x) { return std::isnan(x); });
  return Check("score", nan ? "a score is not a number" : nullptr);
}

Status Accessor::Upgrade(const psctl_old_rows& old, const psctl_rows& rows) const {
  return Check("upgrade", functions().upgrade(self_, &old, &rows));
}

}  // namespace psctl
