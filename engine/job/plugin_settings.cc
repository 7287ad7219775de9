#include "engine/job/plugin_settings.h"

#include <algorithm>

namespace psctl {

bool ReadSetting(Section& section, size_t i, PluginChoice* choice) {
  const psctl_setting& setting = choice->plugin->settings()[i];
  const auto whole = [](double x) { return static_cast<int64_t>(std::clamp(x, -0x1p53, 0x1p53)); };
  double& number = choice->numbers[i];
  switch (setting.type) {
    case PSCTL_SETTING_TEXT: {
      const std::string fallback = choice->texts[i];
      choice->texts[i] = section.String(setting.name, fallback);
      return choice->texts[i] != fallback;
    }
    case PSCTL_SETTING_BOOLEAN:
      number = section.Boolean(setting.name, number != 0) ? 1 : 0;
      break;
    case PSCTL_SETTING_INTEGER:
      number = static_cast<double>(section.Integer(setting.name, whole(number),
                                                   whole(setting.minimum), whole(setting.maximum)));
      break;
    default:
      number = section.Number(setting.name, number, setting.minimum, setting.maximum);
  }
  return number != setting.default_number;
}

Result<PluginChoice> ChooseSettings(std::shared_ptr<const Plugin> plugin,
                                    const std::vector<std::string>& assignments) {
  PluginChoice choice(std::move(plugin));
  if (choice.numbers.empty() && !assignments.empty()) {
    return InvalidArgument("--set: this plugin has no settings");
  }
  Value table;
  for (const std::string& assignment : assignments) PSCTL_TRY(Override(assignment, "", &table));
  Faults faults;
  Section section(&table, "", &faults);
  for (size_t i = 0; i < choice.numbers.size(); ++i) ReadSetting(section, i, &choice);
  section.Finish();
  PSCTL_TRY(faults.status());
  return choice;
}

}  // namespace psctl
