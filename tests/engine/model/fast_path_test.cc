// Each short cut beside the plain way to the same result, on seeded input.
#include <map>
#include <numeric>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/batch/step.h"
#include "engine/device/exponentials.h"
#include "engine/features/plain_cells.h"
#include "engine/features/row_builder.h"
#include "engine/formats/cell_splitter.h"
#include "engine/plugin/finite.h"
#include "engine/table/sparse_table.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

std::string DrawText(Random& random, std::string_view alphabet, size_t most) {
  std::string text(random.Below(most + 1), 0);
  for (char& c : text) c = alphabet[random.Below(alphabet.size())];
  return text;
}

TEST(FastPath, CellsAreThoseBetweenDelimiters) {
  Random random(1);
  CellSplitter splitter;
  for (int round = 0; round < 3000; ++round) {
    const std::string line = DrawText(random, round % 3 == 0 ? "," : "ab\xff\xd3,", 200);
    splitter.SplitLine(line, ",");
    ASSERT_THAT(splitter.cells(), ::testing::ElementsAreArray(Split(line, ','))) << line;
  }
}

TEST(FastPath, SmallNumbersAreReadAsAnyOthers) {
  Random random(1);
  for (const std::vector<std::string>& missing : {std::vector<std::string>{"NA"}, {"NA", "9"}}) {
    DataSpec data;
    data.missing = missing;
    const CellValues values(data);
    int short_cuts = 0;
    for (int round = 0; round < 50'000; ++round) {
      const std::string text = DrawText(random, "0123456789/:. NA\xb0\xff", 5);
      const std::array<std::string_view, 2> cells = {"4095", text};
      const std::array<size_t, 2> positions = {0, 1};
      std::array<uint32_t, kMaxCellRun> small = {};
      const CellRun run = {cells.data(), positions.data(), positions.data(), 2};
      if (ReadSmallNumbers(values, run, small.data()) < 2) continue;
      ++short_cuts;
      double number = 0;
      ASSERT_TRUE(text.empty() || ParseNumber(text, '.', &number)) << text;
      ASSERT_EQ(small[0], 4095);
      ASSERT_EQ(small[1] == CellValues::kSmallNumbers, text.empty()) << text;
      ASSERT_EQ(small[1] % CellValues::kSmallNumbers, number) << text;
      ASSERT_EQ(values.SmallLog(small[1]), static_cast<float>(std::log1p(number))) << text;
    }
    EXPECT_EQ(short_cuts > 10'000, missing.size() == 1);
  }
}

// Tokens take no short cut. The runs of numbers and of ids are longer than one call takes.
TEST(FastPath, PlainCellsGiveTheRowsOfAnyOthers) {
  const Job job = Must(ParseJob(R"(
    data = {label = "y"}
    features = [{columns = "n{1..70}", kind = "dense", transform = "log1p"},
                {columns = "m{1..2}", kind = "dense", transform = "none"},
                {columns = "a{1..70}", kind = "sparse"},
                {columns = "list", kind = "sparse", separator = "|"},
                {columns = "history", kind = "sequence", separator = "|", padding = "0", max_length = 9},
                {columns = "b", kind = "sparse"}]
    phases = [{}])"));
  const RowBuilder builder(job, Purpose::kScoring);
  const size_t columns = builder.columns().size();
  std::vector<size_t> positions(columns);
  std::iota(positions.begin(), positions.end(), 0);
  Rows fast(job);
  Rows plain(job);
  Random random(1);
  for (int round = 0; round < 1000; ++round) {
    const bool is_odd = round % 2 == 1;
    const auto draw_id = [&] {
      return is_odd ? DrawText(random, "001.,N At", 5) : DrawText(random, "019az\xc3", 20);
    };
    std::vector<std::string> texts(columns);
    std::vector<std::vector<Token>> tokens(columns);
    for (size_t i = 0; i < columns; ++i) {
      const char kind = builder.columns()[i][0];
      const bool is_list = kind == 'l' || kind == 'h';
      texts[i] = kind == 'n' || kind == 'm' ? DrawText(random, "0124", is_odd ? 5 : 3) : draw_id();
      for (uint64_t more = is_list ? random.Below(12) : 0; more > 0; --more) {
        texts[i] += "|" + draw_id();
      }
      for (const std::string_view part : Split(texts[i], '|')) {
        tokens[i].push_back({Trim(part), {}});
      }
    }
    const std::vector<std::string_view> cells(texts.begin(), texts.end());
    ASSERT_OK(builder.Add(cells, positions, &fast));
    ASSERT_OK(builder.Add(tokens, &plain));
  }
  EXPECT_TRUE(fast.keys == plain.keys && fast.offsets == plain.offsets);
  EXPECT_TRUE(fast.dense == plain.dense);

  const CellValues values(job.data);
  for (const char* id : {"7", "7.0", "7,0", "7.000"}) {
    EXPECT_EQ(values.WithoutZeroFraction(id), "7");
  }
  for (const char* id : {"0", "70", "700", "7.10"}) EXPECT_EQ(values.WithoutZeroFraction(id), id);
}

TEST(FastPath, APlainIdNeedsNoCare) {
  DataSpec data;
  data.missing = {"NA", "e5"};
  const CellValues values(data);
  const std::vector<std::string> pieces = {"0",   "1",    "25",    ".",          ",",      "e",
                                           "E",   "+",    "-",     "[",          "]",      "NA",
                                           "nan", "True", "FALSE", "2024-01-05", "T10:00", "x"};
  Random random(1);
  int plain = 0;
  for (int round = 0; round < 200'000; ++round) {
    std::string text;
    for (uint64_t i = random.Below(6); i < 6; ++i) text += pieces[random.Below(pieces.size())];
    if (!values.IsPlainId(text)) continue;
    ++plain;
    std::string_view id = text;
    std::string storage;
    ASSERT_OK(values.Respell(&id, &storage));
    ASSERT_EQ(id, text);
    ASSERT_FALSE(values.IsMissing(text) || text.starts_with('[')) << text;
  }
  EXPECT_GT(plain, 20'000);
}

TEST(FastPath, AnyByteMakesATextOtherThanAscii) {
  for (size_t size = 1; size < 40; ++size) {
    std::string text(size, '\x7f');
    EXPECT_TRUE(IsAscii(text));
    for (char& c : text) {
      c = '\x80';
      EXPECT_FALSE(IsAscii(text)) << size;
      c = '\x7f';
    }
  }
}

TEST(FastPath, ActivationsAreRightToTheLastFewBits) {
  Random random(1);
  for (int round = 0; round < 100'000; ++round) {
    const float x = (2 * random.Uniform() - 1) * std::array{1e-6F, 1.0F, 10.0F, 80.0F}[round % 4];
    const double sigmoid = 1 / (1 + std::exp(-double{x}));
    ASSERT_NEAR(FastSigmoid(x), sigmoid, 4e-7 * sigmoid) << x;
    ASSERT_NEAR(FastTanh(x), std::tanh(double{x}), 4e-7 * std::abs(std::tanh(x))) << x;
  }
  EXPECT_EQ(FastSigmoid(HUGE_VALF), 1);
  EXPECT_NEAR(FastSigmoid(-HUGE_VALF), 0, 1e-37);
  EXPECT_EQ(FastTanh(-HUGE_VALF), -1);
  EXPECT_TRUE(std::isnan(FastSigmoid(NAN)) && std::isnan(FastTanh(NAN)));
}

// A push takes the rows that its pull has found. Meanwhile other pushes add rows and evict them,
// and some pushes only look like a pull's.
TEST(FastPath, APullChangesNothingOfALaterPush) {
  for (const std::optional<uint64_t> cap : {std::optional<uint64_t>(), {3000 * kShards}}) {
    const auto accessor = MakeAccessor("ctr", 2, {{"embedx_threshold", 0.3}});
    SparseTable pulled(accessor, cap);
    SparseTable plain(accessor, cap);
    std::vector<uint64_t> universe;
    for (uint64_t key = 0; universe.size() < 2000; ++key) {
      if (ShardOf(key) < 16) universe.push_back(key);
    }
    Random random(1);
    std::array<std::vector<uint64_t>, 3> batches;
    for (uint64_t step = 1; step <= 300; ++step) {
      std::vector<uint64_t>& keys = batches[random.Below(batches.size())];
      if (step % 4 == 0 && !keys.empty()) std::reverse(keys.begin() + 1, keys.begin() + 15);
      const std::vector<uint32_t> features(keys.size());
      const std::vector<double> inputs(2 * keys.size(), 1);
      std::vector<float> values(3 * keys.size());
      for (float& gradient : values) gradient = random.Uniform();
      for (SparseTable* table : {&pulled, &plain}) {
        ASSERT_OK(table->Push({keys, features, inputs, values}, MakeStep(1, step, 0), true));
      }
      keys.resize(step % 10 == 0 ? 600 : 40);
      for (size_t i = 0; i < keys.size(); ++i) {
        std::swap(universe[i], universe[i + random.Below(universe.size() - i)]);
        keys[i] = universe[i];
      }
      values.resize(keys.size() * accessor->layout().pull_width());
      ASSERT_OK(pulled.Pull(keys, values.data()));
    }
    EXPECT_TRUE(AllRows(pulled) == AllRows(plain));
    EXPECT_EQ(pulled.evicted_for_room() > 100, cap.has_value());
  }
}

TEST(FastPath, RowsAreCopiedExactly) {
  for (size_t bytes = 0; bytes < 80; ++bytes) {
    Random random(bytes);
    std::string from(bytes, 0);
    for (char& c : from) c = static_cast<char>(random.Below(256));
    std::string to(bytes + 2, '.');
    CopyRow(&to[1], from.data(), bytes);
    EXPECT_EQ(to, "." + from + ".");
  }
}

TEST(FastPath, TheScreenPassesNoValueThatIsNotFinite) {
  RowLayout layout;
  layout.head_bytes = 29;
  layout.fields = {{"a", PSCTL_FIELD_F16, 0, 1, 2},
                   {"b", PSCTL_FIELD_BF16, 0, 5, 1},
                   {"c", PSCTL_FIELD_U16, 0, 7, 1},
                   {"d", PSCTL_FIELD_F32, 0, 9, 3},
                   {"e", PSCTL_FIELD_F64, 0, 21, 1}};
  const FastFiniteCheck screen(layout, /*tails=*/false);
  constexpr size_t kRows = 300;
  const std::vector<uint64_t> keys(kRows);
  const std::vector<void*> tails(kRows);
  Random random(1);
  int found = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes(kRows * layout.head_stride(), 0x3b);
    std::vector<void*> heads;
    for (size_t row = 0; row < kRows; ++row) heads.push_back(&bytes[row * layout.head_stride()]);
    ASSERT_TRUE(screen.Passes(bytes));
    bytes.replace(random.Below(bytes.size() - 1), 2, round % 2 == 0 ? "\xff\xff" : "\xf0\x7f");
    if (!FindNonFinite(layout, MakeRows(kRows, keys.data(), heads.data(), tails.data()))) continue;
    ++found;
    ASSERT_FALSE(screen.Passes(bytes));
  }
  EXPECT_GT(found, 300);
}

TEST(FastPath, UsesAreThoseOfEachSlot) {
  const Job job = Must(ParseJob(R"(
    data = {label = "y"}
    features = [{columns = ["a", "b"], kind = "sparse", separator = "|", id_space = "x"},
                {columns = "c", kind = "sparse", separator = "|", table = "other"},
                {columns = "d", kind = "sparse", separator = "|", id_space = "x", pooling = "mean"}]
    tables = {ids = {}, other = {}}
    phases = [{}])",
                                {"features.0.table=ids", "features.2.table=ids"}));
  Random random(1);
  std::string text = "y,a,b,c,d\n";
  for (int cell = 0; cell < 4 * 200; ++cell) {
    text +=
        (cell % 4 == 0 ? "1," : ",") + DrawText(random, "pqrs|", 6) + (cell % 4 == 3 ? "\n" : "");
  }
  Step step(job);
  step.batch = Must(ParseRows(job, text));
  step.NumberKeys(job);
  using Use = std::tuple<size_t, size_t, uint64_t, uint32_t, float>;
  for (size_t table = 0; table < 2; ++table) {
    std::vector<Use> plain;
    std::map<uint64_t, uint32_t> features;
    for (size_t row = 0; row < step.batch.count; ++row) {
      for (uint32_t slot = 0; slot < job.slots.size(); ++slot) {
        if (job.slots[slot].table != table) continue;
        const std::span<const uint64_t> keys = step.batch.Keys(row, slot);
        for (const uint64_t key : keys) {
          plain.emplace_back(row, slot, key, features.emplace(key, slot).first->second,
                             slot == 3 ? 1 / static_cast<float>(keys.size()) : 1);
        }
      }
    }
    std::vector<Use> fast;
    const TableStep& part = step.tables[table];
    step.ForEachUse(table, 0, step.batch.count, [&](const Step::Use& use) {
      fast.emplace_back(use.row, use.slot, part.keys()[use.number], part.features[use.number],
                        use.factor);
    });
    EXPECT_EQ(fast, plain);
    EXPECT_EQ(part.keys().size(), features.size());
  }
}

TEST(FastPath, ReadingAheadShowsTheRowsOfEachShard) {
  // Such wide rows make several blocks of one shard.
  const Job job = Must(ParseJob(R"(
    data = {label = "y"}
    features = [{columns = "a", kind = "sparse"}]
    tables.ids = {dim = 512, accessor = {plugin = "ctr", embedx_threshold = 0.0}}
    phases = [{}])"));
  SparseTable table(job.tables[0].accessor);
  for (uint64_t key = 0; table.size() < 1000; ++key) {
    if (key < 300 || ShardOf(key) == 7) PushOne(table, key, 1, 0);
  }
  MemoryFileSystem files;
  const std::string path = "/" + TableFileName("ids", 0);
  proto::StoredTable stored = StoreTable(job.tables[0]);
  *stored.add_parts() = Must(SaveTable(files, path, table));
  const auto open = [&] { return Must(TableReader::Open(files, "/", stored)); };

  for (const Partition partition : {Partition{0, 1}, Partition{1, 3}}) {
    TableValues plain = AllRows(table);
    std::erase_if(plain, [&](const auto& row) { return !partition.OwnsShard(ShardOf(row.first)); });
    TableValues fast;
    ASSERT_OK(open().ReadShare(partition, [&](size_t /*number*/, StoredShard& shard) {
      return AddRows(table.layout(), shard.rows(), &fast);
    }));
    EXPECT_TRUE(fast == plain);
  }

  int visits = 0;
  const auto refuse = [&](size_t, StoredShard&) { return Failed("visit {}", ++visits); };
  EXPECT_EQ(open().ReadShare({}, refuse).message(), "visit 1");

  std::string bytes = Must(ReadFile(files, path, SIZE_MAX / 2));
  bytes.back() ^= 2;
  ASSERT_OK(WriteFileAtomically(files, path, bytes));
  EXPECT_THAT(open().ReadShare({}, [](size_t, StoredShard&) { return Status(); }).message(),
              ::testing::HasSubstr("wrong checksum"));
}

}  // namespace
}  // namespace psctl::test
