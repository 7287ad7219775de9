#include "engine/checkpoint/stored_plugins.h"

#include "engine/base/text.h"

namespace psctl {

proto::StoredPlugin StorePlugin(const PluginChoice& choice) {
  proto::StoredPlugin stored;
  stored.set_name(Printable(choice.plugin->name()));
  stored.set_layout_version(choice.plugin->layout_version());
  for (size_t i = 0; i < choice.numbers.size(); ++i) {
    const psctl_setting& setting = choice.plugin->settings()[i];
    if ((setting.flags & PSCTL_SETTING_FIXED) == 0) continue;
    proto::StoredPlugin::Setting* fixed = stored.add_fixed_settings();
    fixed->set_name(Printable(setting.name));
    fixed->set_value(setting.type == PSCTL_SETTING_TEXT ? choice.texts[i]
                                                        : fmt::format("{}", choice.numbers[i]));
  }
  return stored;
}

proto::StoredTable StoreTable(const TableSpec& table) {
  const Accessor& accessor = *table.accessor;
  proto::StoredTable stored;
  stored.set_name(table.name);
  stored.set_dim(static_cast<uint32_t>(table.dim));
  *stored.mutable_accessor() = StorePlugin(accessor.choice());
  *stored.mutable_scalar_optimizer() = StorePlugin(accessor.scalar_optimizer().choice());
  *stored.mutable_vector_optimizer() = StorePlugin(accessor.vector_optimizer().choice());
  stored.set_head_bytes(static_cast<uint32_t>(accessor.layout().head_bytes));
  stored.set_tail_bytes(static_cast<uint32_t>(accessor.layout().tail_bytes));
  stored.set_count_columns(static_cast<uint32_t>(table.count_columns));
  for (const RowField& field : accessor.layout().fields) {
    proto::StoredField* added = stored.add_fields();
    added->set_name(Printable(field.name));
    added->set_type(field.type);
    added->set_flags(field.flags);
    added->set_offset(static_cast<uint32_t>(field.offset));
    added->set_count(static_cast<uint32_t>(field.count));
  }
  return stored;
}

RowLayout StoredLayout(const proto::StoredTable& stored) {
  RowLayout layout;
  layout.dim = stored.dim();
  layout.head_bytes = stored.head_bytes();
  layout.tail_bytes = stored.tail_bytes();
  layout.count_columns = stored.count_columns();
  for (const proto::StoredField& field : stored.fields()) {
    layout.fields.push_back(
        {field.name(), field.type(), field.flags(), field.offset(), field.count()});
  }
  return layout;
}

Status CheckPlugin(const std::string& setting, const proto::StoredPlugin& saved,
                   const proto::StoredPlugin& now, bool can_upgrade) {
  if (saved.name() != now.name()) {
    return InvalidArgument("{}.plugin is {}, but the checkpoint has {}", setting, Quote(now.name()),
                           Quote(saved.name()));
  }
  if (saved.layout_version() != now.layout_version() &&
      !(can_upgrade && saved.layout_version() < now.layout_version())) {
    return InvalidArgument(
        "{}: plugin {} has layout {}, and cannot read the checkpoint's layout {}, {}", setting,
        Quote(now.name()), now.layout_version(), saved.layout_version(),
        saved.layout_version() > now.layout_version() ? "which is newer"
                                                      : "because it has no upgrade");
  }
  for (const proto::StoredPlugin::Setting& before : saved.fixed_settings()) {
    for (const proto::StoredPlugin::Setting& after : now.fixed_settings()) {
      if (before.name() != after.name() || before.value() == after.value()) continue;
      return InvalidArgument("{}.{} is {}, but the checkpoint has {}", setting, after.name(),
                             Quote(after.value()), Quote(before.value()));
    }
  }
  return {};
}

Status CheckTable(const proto::StoredTable& saved, const TableSpec& table) {
  const proto::StoredTable now = StoreTable(table);
  const std::string setting = "tables." + table.name;
  PSCTL_TRY(CheckPlugin(setting + ".accessor", saved.accessor(), now.accessor(),
                        table.accessor->can_upgrade()));
  PSCTL_TRY(CheckPlugin(setting + ".optimizer", saved.vector_optimizer(), now.vector_optimizer()));
  PSCTL_TRY(
      CheckPlugin(setting + ".scalar_optimizer", saved.scalar_optimizer(), now.scalar_optimizer()));
  if (saved.accessor().layout_version() != now.accessor().layout_version()) return {};
  const auto changed = [&](const std::string& change) {
    return InvalidArgument(
        "{}.accessor: plugin {} {}; if its code has changed, raise its layout version and give it "
        "an upgrade",
        setting, Quote(now.accessor().name()), change);
  };
  if (saved.head_bytes() != now.head_bytes() || saved.tail_bytes() != now.tail_bytes()) {
    return changed(fmt::format("has rows of {} + {} bytes, but the checkpoint's have {} + {}",
                               now.head_bytes(), now.tail_bytes(), saved.head_bytes(),
                               saved.tail_bytes()));
  }
  for (const RowField& before : StoredLayout(saved).fields) {
    const RowField* after = table.accessor->layout().Find(before.name);
    if (after != nullptr && (after->type != before.type || after->offset != before.offset ||
                             after->in_tail() != before.in_tail())) {
      return changed(
          fmt::format("stores field {} otherwise than the checkpoint", Quote(before.name)));
    }
  }
  return {};
}

}  // namespace psctl
