// A phase's `model`: a type, or a list of layers that are joined by their names.
#include <algorithm>
#include <map>
#include <set>

#include "engine/base/bytes.h"
#include "engine/base/text.h"
#include "engine/blocks/common_blocks.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr size_t kMaxComposedLayers = 256;
constexpr const char* kDefaultType = "dnn";

// Reads one phase's net.
class ModelReader {
 public:
  ModelReader(Section& section, const Job& job)
      : section_(section), job_(job), features_(job.InputFeatures(false)) {
    for (const Head& head : job.heads) context_.heads.push_back({head.name, head.hidden});
    context_.is_collective = job.train.mode == TrainSpec::Mode::kCollective;
    context_.read_features = [this](Section& of, std::string_view key) {
      return ReadChosenFeatures(of, key);
    };
  }

  ModelSpec Read() {
    if (section_.Has("layers")) {
      ReadLayers();
    } else {
      ReadType();
    }
    model_.splits_layers = context_.splits_layers;
    section_.Finish();
    return std::move(model_);
  }

 private:
  // A layer as the job file has it, before the layers are put in order.
  struct Entry {
    Section section;
    const Block* block;
    ModelSpec::Layer layer;
    std::vector<size_t> inputs = {};                // Positions among the entries.
    std::optional<size_t> position = std::nullopt;  // In model_.layers.
  };

  Expansion ReadBlock(const Block& block, Section& section, const std::vector<size_t>& features) {
    std::set<size_t> dims;
    for (const size_t index : features) dims.insert(features_[index].dim());
    dims.erase(0);
    context_.dims.assign(dims.begin(), dims.end());
    model_.reads_vectors |= block.use.reads_vectors && !features.empty();
    return block.read(section, context_);
  }

  // Gives the output of the last layer to every head.
  void AppendHeads(float dropout) {
    model_.layers.push_back({"",
                             model_.place,
                             {},
                             {model_.layers.size() - 1},
                             ExpandHeads(AllPositions(job_.heads.size()), dropout, context_)});
  }

  void ReadType() {
    section_.Allow("layers");
    const std::vector<std::string> types = BlockNames(Block::Kind::kModelType);
    const std::string named = section_.OptionalString("type").value_or("");
    if (FindBlock(Block::Kind::kLayer, named) != nullptr) {
      section_.Fail("type", fmt::format("{} is a block for model.layers; the types are {}",
                                        Quote(named), Join(types, ", ")));
    }
    model_.type = types[section_.Choice<size_t>("type", kDefaultType, types)];
    const std::vector<size_t> all = AllPositions(features_.size());
    Expansion expand = ReadBlock(*FindBlock(Block::Kind::kModelType, model_.type), section_, all);
    model_.place = section_.Place("hidden");
    model_.layers.push_back({"", section_.Place("type"), all, {}, std::move(expand)});
    AppendHeads(section_.Has("dropout") ? ReadDropout(section_) : 0);
  }

  void ReadLayers() {
    model_.type = ModelSpec::kComposed;
    model_.place = section_.Place("layers");
    section_.Refuse("type", "a net has a type or layers, but not both");
    for (const std::string& key : section_.Keys()) {
      if (key != "layers") section_.Refuse(key, "with layers, each layer has its own settings");
    }
    std::vector<Section> sections = section_.Tables("layers");
    if (sections.empty() || sections.size() > kMaxComposedLayers) {
      return section_.Fail("layers", fmt::format("a net needs 1 to {} layers", kMaxComposedLayers));
    }
    for (const Section& each : sections) ReadEntry(each);
    for (Entry& entry : entries_) ReadInputs(&entry);
    if (!section_.ok()) return;

    std::vector<size_t> path;
    for (size_t i = 0; i < entries_.size(); ++i) Visit(i, &path);
    if (!section_.ok()) return;
    const bool has_heads = std::ranges::any_of(entries_, IsHead);
    CheckAllAreRead(has_heads);
    if (!has_heads) AppendHeads(0);
    for (const BlockContext::Head& head : context_.heads) {
      if (head.has_logit) continue;
      section_.Fail("layers", fmt::format("no head block lists the head {}", Quote(head.name)));
    }
  }

  static bool IsHead(const Entry& entry) { return entry.block->name == "head"; }

  // Returns null after a fault.
  static const Block* ReadBlockName(Section& section) {
    const std::optional<std::string> name = section.OptionalString("block");
    const Block* block = FindBlock(Block::Kind::kLayer, name.value_or(""));
    if (block != nullptr) return block;
    const std::string blocks = Join(BlockNames(Block::Kind::kLayer), ", ");
    section.Fail("block", name ? fmt::format("expected one of {}, not {}", blocks, Quote(*name))
                               : "this setting is required, and is one of " + blocks);
    return nullptr;
  }

  void ReadEntry(Section section) {
    const Block* block = ReadBlockName(section);
    if (block == nullptr) return;
    ModelSpec::Layer layer;
    layer.name = section.String("name", block->name);
    CheckName(section, "name", layer.name);
    if (FindEntry(layer.name)) {
      section.Fail("name", fmt::format("two layers are named {}; give one of them another name",
                                       Quote(layer.name)));
    } else if (IsPlainName(layer.name)) {
      section.set_path(section_.PathOf("layers") + "." + layer.name);
    }
    layer.features = ReadChosenFeatures(section, "features");
    const bool has_inputs = !section.Strings("inputs", {}).empty();
    if (layer.features.empty() && !has_inputs) {
      section.Fail("", "say what this layer reads: its features, such as \"all\", or its inputs");
    }
    layer.place = section.Place(has_inputs ? "inputs" : "features");
    layer.expand = ReadBlock(*block, section, layer.features);
    section.Finish();
    entries_.push_back({section, block, std::move(layer)});
  }

  std::optional<size_t> FindEntry(std::string_view name) const {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i].layer.name == name) return i;
    }
    return std::nullopt;
  }

  // A column's name also stands for the features that are computed from it, such as its bin.
  void ListFeatureNames() {
    for (size_t i = 0; i < features_.size(); ++i) {
      named_features_[features_[i].name].push_back(i);
      if (!features_[i].is_sparse || job_.slots[i].sources.size() > 1) continue;
      const std::string& column = job_.slots[i].sources[0].column;
      if (column != features_[i].name) named_features_[column].push_back(i);
    }
    std::vector<size_t> dense;
    AppendRange(job_.slots.size(), features_.size(), &dense);
    // "all", "sparse" and "dense" are reserved, so a column with such a name needs the prefix
    // "column:".
    for (const auto& [word, group] :
         {std::pair("all", AllPositions(features_.size())),
          std::pair("sparse", AllPositions(job_.slots.size())), std::pair("dense", dense)}) {
      const std::vector<size_t> column = std::exchange(named_features_[word], group);
      if (!column.empty()) named_features_[fmt::format("column:{}", word)] = column;
    }
  }

  std::vector<size_t> ReadChosenFeatures(Section& section, std::string_view key) {
    if (named_features_.empty()) ListFeatureNames();
    std::set<size_t> chosen;
    for (const std::string& name : ReadColumns(section, key)) {
      const auto found = named_features_.find(name);
      if (found == named_features_.end()) {
        std::vector<std::string> valid;
        for (const auto& [known, features] : named_features_) valid.push_back(known);
        section.Fail(
            key, fmt::format("no feature is named {}; {}", Quote(name),
                             FindEntry(name) ? "a layer goes in inputs" : Suggest(name, valid)));
        break;
      }
      if (found->second.empty()) {
        section.Fail(key, fmt::format("the job has no {} features", name));
      }
      chosen.insert(found->second.begin(), found->second.end());
    }
    return {chosen.begin(), chosen.end()};
  }

  void ReadInputs(Entry* entry) {
    const std::vector<std::string> inputs = entry->section.Strings("inputs", {});
    if (inputs.size() > kMaxComposedLayers) {
      return entry->section.Fail("inputs", fmt::format("list at most {}", kMaxComposedLayers));
    }
    for (const std::string& name : inputs) {
      const std::optional<size_t> input = FindEntry(name);
      if (!input) {
        std::vector<std::string> valid;
        for (const Entry& other : entries_) valid.push_back(other.layer.name);
        return entry->section.Fail(
            "inputs", fmt::format("no layer is named {}; {}", Quote(name),
                                  named_features_.contains(name) ? "a feature goes in features"
                                                                 : Suggest(name, valid)));
      }
      if (IsHead(entries_[*input])) {
        entry->section.Fail("inputs", Quote(name) + " is a head block, which no layer can read");
      }
      entry->inputs.push_back(*input);
    }
  }

  // Depth-first topological sort: appends an entry's layer to the model after all its inputs.
  // `path` holds the entries being visited, to report a cycle.
  void Visit(size_t index, std::vector<size_t>* path) {
    Entry& entry = entries_[index];
    if (entry.position) return;
    if (std::ranges::count(*path, index) > 0) {
      std::vector<std::string> names;
      for (auto each = std::ranges::find(*path, index); each != path->end(); ++each) {
        names.push_back(entries_[*each].layer.name);
      }
      names.push_back(entry.layer.name);
      return entry.section.Fail("inputs", "the layers form a cycle: " + Join(names, " reads "));
    }
    path->push_back(index);
    for (const size_t input : entry.inputs) {
      Visit(input, path);
      entry.layer.inputs.push_back(entries_[input].position.value_or(0));
    }
    path->pop_back();
    entry.position = model_.layers.size();
    model_.layers.push_back(entry.layer);
  }

  // Reports any layer whose output is unused. Without a head block, the heads read the last layer
  // in topological order.
  void CheckAllAreRead(bool has_heads) {
    std::set<size_t> read;
    for (const Entry& entry : entries_) read.insert(entry.inputs.begin(), entry.inputs.end());
    for (size_t i = 0; i < entries_.size(); ++i) {
      Entry& entry = entries_[i];
      const bool is_last = entry.position == model_.layers.size() - 1;
      if (read.contains(i) || (has_heads ? IsHead(entry) : is_last)) continue;
      entry.section.Fail("",
                         "nothing reads this layer; list it in the inputs of another layer, "
                         "or of a head block");
    }
  }

  Section& section_;
  const Job& job_;
  const std::vector<InputFeature> features_;
  std::map<std::string, std::vector<size_t>> named_features_;
  BlockContext context_;
  std::vector<Entry> entries_;
  ModelSpec model_;
};

void AddUse(const Block* block, Block::Use* use) {
  // An unknown block is reported when its phase is read.
  const Block::Use own = block != nullptr ? block->use : Block::Use();
  use->reads_vectors |= own.reads_vectors;
  use->pairs_vectors |= own.pairs_vectors;
  use->adds_scalars |= own.adds_scalars;
  use->multiplies_slots |= own.multiplies_slots;
  use->splits_vectors |= own.splits_vectors;
}

}  // namespace

ModelSpec ReadModel(Section section, const Job& job) { return ModelReader(section, job).Read(); }

Block::Use UseOfRows(const Value& document) {
  Block::Use use = {.reads_vectors = false};
  const Value* phases = document.Find("phases");
  if (phases == nullptr) return use;
  for (const Value& phase : phases->items) {
    const Value* model = phase.Find("model");
    const Value* layers = model != nullptr ? model->Find("layers") : nullptr;
    if (layers == nullptr) {
      const Value* type = model != nullptr ? model->Find("type") : nullptr;
      AddUse(FindBlock(Block::Kind::kModelType, type != nullptr ? type->text : kDefaultType), &use);
      continue;
    }
    for (const Value& layer : layers->items) {
      const Value* block = layer.Find("block");
      const Value* features = layer.Find("features");
      if (block == nullptr || features == nullptr) continue;
      if (features->type == Value::Type::kArray && features->items.empty()) continue;
      AddUse(FindBlock(Block::Kind::kLayer, block->text), &use);
    }
  }
  return use;
}

}  // namespace psctl
