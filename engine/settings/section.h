#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/settings/value.h"

namespace psctl {

// Collects the errors ("faults") found while reading a job. Reading continues after a fault, so
// that a misspelt key is reported instead of the missing setting that it causes.
class Faults {
 public:
  void Add(const Status& fault) {
    if (first_.ok()) first_ = fault;
  }
  void AddUnknownKey(const std::string& place, const std::string& key, std::string suggestion);

  // Records that `section` accepts `key`, for the error message if the key appears in another
  // section.
  void AddKnownKey(const std::string& key, const std::string& section) {
    homes_.emplace(key, section);
  }

  bool ok() const { return first_.ok() && unknown_place_.empty(); }
  Status status() const;

  // Each key that a section would have accepted, with that section.
  const std::multimap<std::string, std::string>& known() const { return homes_; }

 private:
  Status first_;
  std::string unknown_place_;
  std::string unknown_key_;
  std::string suggestion_;
  std::multimap<std::string, std::string> homes_;
};

// Reads the settings of one TOML table, checking types and ranges. Defaults are written into the
// table, which so becomes the resolved job. After a fault, a call returns a harmless value.
class Section {
 public:
  Section(Value* table, std::string path, Faults* faults)
      : table_(table), path_(std::move(path)), faults_(faults) {}

  // Whether no fault has been found, here or elsewhere.
  bool ok() const { return faults_->ok(); }

  bool Has(std::string_view key) const { return table_->Find(key) != nullptr; }
  bool HasList(std::string_view key) const {
    return Has(key) && table_->Find(key)->type == Value::Type::kArray;
  }
  bool HasInteger(std::string_view key) const {
    return Has(key) && table_->Find(key)->type == Value::Type::kInteger;
  }
  std::vector<std::string> Keys() const;

  // Returns the directory that relative paths in the setting start from. REQUIRES: Has(key)
  const std::string& Directory(std::string_view key) const {
    return table_->Find(key)->origin.directory;
  }

  // Changes what messages call this section.
  void set_path(std::string path) { path_ = std::move(path); }

  bool Boolean(std::string_view key, bool fallback);
  int64_t Integer(std::string_view key, int64_t fallback, int64_t min, int64_t max);
  double Number(std::string_view key, double fallback, double min, double max);

  // Without a fallback, the setting is required.
  std::string String(std::string_view key, std::optional<std::string_view> fallback);

  // The Optional getters return nullopt for an absent setting, and write no default into the table.
  std::optional<bool> OptionalBoolean(std::string_view key);
  std::optional<int64_t> OptionalInteger(std::string_view key, int64_t min, int64_t max);
  std::optional<double> OptionalNumber(std::string_view key, double min, double max);
  std::optional<std::string> OptionalString(std::string_view key);

  // Returns the position of the setting's value among `names`.
  template <typename Enum>
  Enum Choice(std::string_view key, std::optional<std::string_view> fallback,
              const std::vector<std::string>& names) {
    return static_cast<Enum>(ChoiceIndex(key, fallback, names));
  }

  // A single string counts as a list of one.
  std::vector<std::string> Strings(std::string_view key, const std::vector<std::string>& fallback);
  std::vector<int64_t> Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                int64_t min, int64_t max);

  // REQUIRES: Has(key)
  std::vector<double> Numbers(std::string_view key);

  // Like String, OptionalString and Strings, but every value that is not a URL is made an absolute
  // path.
  std::string Path(std::string_view key, std::string_view fallback);
  std::optional<std::string> OptionalPath(std::string_view key);
  std::vector<std::string> Paths(std::string_view key);

  // Replaces a list of strings in the resolved job.
  void Rewrite(std::string_view key, const std::vector<std::string>& strings);

  // An absent table reads as an empty one.
  Section Table(std::string_view key);

  // An array of tables; empty if absent.
  std::vector<Section> Tables(std::string_view key);

  // Records a fault of a setting, or of the whole section if `key` is empty.
  void Fail(std::string_view key, std::string_view cause);

  // Records a fault if the setting is there at all.
  void Refuse(std::string_view key, std::string_view cause);

  // Marks a key as valid, so that Finish accepts it even if it is never read.
  void Allow(std::string_view key);

  // Records a fault for any key that was not asked for.
  void Finish();

  // Returns a setting's location and name for error messages, such as "job.toml:12: train.workers".
  std::string Place(std::string_view key) const;

  // Returns a setting's full name, such as "train.workers".
  std::string PathOf(std::string_view key) const;

 private:
  // Returns the setting if it is there and has the type. `fallback` is stored if it is absent.
  Value* Get(std::string_view key, Value::Type type, std::optional<Value> fallback);
  bool CheckType(std::string_view key, Value* value, Value::Type type);
  bool CheckRange(std::string_view key, int64_t value, int64_t min, int64_t max);
  size_t ChoiceIndex(std::string_view key, std::optional<std::string_view> fallback,
                     const std::vector<std::string>& names);
  Section Child(Value* table, std::string_view key, std::string path) const;
  void ResolvePaths(std::string_view key);  // REQUIRES: the setting has been read.

  Value* table_;
  std::string path_;
  std::string header_;  // The path as written in a TOML header: no array items, and a trailing dot.
  Faults* faults_;
  std::vector<std::string> known_;
};

}  // namespace psctl
