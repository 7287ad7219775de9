// A block is a named piece of a net, such as an MLP. It reads its own settings and adds ops to a
// graph, so it has no backward pass, kernel or ONNX code. A model type is a block that stands for a
// whole net. man/psctl-layers.7.md describes the blocks to users.
#pragma once

#include <functional>

#include "engine/blocks/graph_builder.h"
#include "engine/settings/section.h"

namespace psctl {

// What one use of a block is given to work on.
struct BlockInput {
  // Everything side by side: all columns of the features, then the layers' outputs.
  Operand Joined(GraphBuilder& graph) const;

  // One operand for each feature and each layer, where a sparse feature gives its vector. Fails
  // unless they are equally wide.
  Operands Parts(GraphBuilder& graph) const;

  // The same parts as the fields of one operand.
  Operand Fields(GraphBuilder& graph) const;

  // Only the features that have a vector, and the layers.
  BlockInput WithVectors(const GraphBuilder& graph) const;

  std::string name;              // The names of the block's tensors begin with it.
  std::vector<size_t> features;  // Positions in GraphBuilder::features(), in ascending order.
  Operands layers = {};          // The outputs of other layers.
};

// Adds one use of a block to a graph, and returns its outputs.
using Expansion = std::function<Operands(GraphBuilder& graph, const BlockInput& input)>;

// What a block may need to know of the job while it reads its settings, and what it reports back.
struct BlockContext {
  struct Head {
    std::string name;
    std::vector<size_t> hidden;  // The widths of its own layers.
    bool has_logit = false;      // Whether a `head` block has taken it.
  };

  bool HeadsHaveLayers() const;

  std::vector<Head> heads;
  bool is_collective = false;

  // The sizes of the vectors of the sparse features that the block is given, without repeats or 0.
  std::vector<size_t> dims = {};

  // Reads a setting that lists features, and returns their positions in GraphBuilder::features().
  std::function<std::vector<size_t>(Section& section, std::string_view key)> read_features = {};

  // Set by a block that divides a layer among ranks.
  bool splits_layers = false;
};

// How many numbers of a vector field_pairs uses for one pair of features.
inline constexpr int64_t kDefaultFieldRank = 4;

struct Block {
  enum class Kind {
    kLayer,      // An entry of model.layers may name it.
    kModelType,  // model.type may name it. It gets all features, and its outputs go to the heads.
  };

  // What a block does with the rows of sparse features. The tables' defaults depend on it.
  struct Use {
    bool reads_vectors = true;
    bool pairs_vectors = false;     // It multiplies each id's vector with those of many others.
    bool adds_scalars = false;      // It adds the scalars straight to a logit.
    bool multiplies_slots = false;  // It multiplies the pooled vectors of different slots.
    bool splits_vectors = false;    // It needs a part of each vector for each other slot.
  };

  std::string name;
  Kind kind;

  // Reports faults through the section, and leaves it to the caller to finish it.
  Expansion (*read)(Section& section, BlockContext& context);

  Use use = {};
};

// The blocks of that kind, in the order in which messages list them.
std::vector<std::string> BlockNames(Block::Kind kind);

// Returns null if there is no such block.
const Block* FindBlock(Block::Kind kind, std::string_view name);

}  // namespace psctl
