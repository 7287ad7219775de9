#include <map>

#include "engine/base/key_numbering.h"
#include "engine/base/record_file.h"
#include "engine/base/text.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

TEST(Text, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("Zürich 東京 \\N"), "Zürich 東京 \\N");
  EXPECT_EQ(Printable("a\nb\t\x1b[2J"), "a\\nb\\t\\x1b[2J");
  EXPECT_EQ(Printable("\xff\xc0\x80\xc2\x9b\xe6\x9d"), "\\xff\\xc0\\x80\\xc2\\x9b\\xe6\\x9d");
  EXPECT_EQ(Quote(std::string(100, 'x')), "\"" + std::string(64, 'x') + "...\"");
}

TEST(Text, SuggestsTheNearestName) {
  EXPECT_EQ(Suggest("wrokers", {"mode", "workers"}), "did you mean \"workers\"?");
  EXPECT_EQ(Suggest("threads", {"mode", "shreds_x"}),
            "the nearest is \"shreds_x\", of mode, shreds_x");
}

TEST(KeyNumbering, AgreesWithAMap) {
  Random random(1);
  KeyNumbering numbering;
  for (const int shift : {0, 20, 32, 54}) {
    numbering.Reset(3000);
    std::map<uint64_t, uint32_t> model;
    for (int i = 0; i < 3000; ++i) {
      const uint64_t key = i == 7 ? UINT64_MAX : random.Below(1000) << shift;
      ASSERT_EQ(numbering.Find(key), model.contains(key) ? model[key] : KeyNumbering::kAbsent);
      const uint32_t number = model.emplace(key, model.size()).first->second;
      uint32_t given = 0;
      if (i % 2 == 0) numbering.AddAll({&key, 1}, &given);
      ASSERT_EQ(i % 2 == 0 ? given : numbering.Add(key), number);
      if (i % 1000 == 0) numbering.Reserve(3000 + i);
      ASSERT_EQ(numbering.keys()[number], key);
    }
  }
}

class RecordFile : public ::testing::Test {
 protected:
  static constexpr FileType kType = {"TESTFILE", 1, "test file"};

  FileDigest WriteRecords(const std::vector<std::string>& records, FileType type = kType) {
    RecordWriter writer = Must(RecordWriter::Create(files_, "/f", type));
    uint32_t tag = 0;
    for (const std::string& record : records) EXPECT_TRUE(writer.Add(tag++, record).ok());
    return Must(writer.Finish());
  }

  Result<std::vector<std::string>> ReadRecords(FileDigest seal) {
    PSCTL_ASSIGN(RecordReader reader, RecordReader::Open(files_, "/f", kType, seal));
    std::vector<std::string> records;
    while (!reader.done()) {
      PSCTL_ASSIGN(const std::string_view record, reader.Read());
      records.emplace_back(record);
    }
    return records;
  }

  MemoryFileSystem files_;
};

TEST_F(RecordFile, ReturnsWhatWasWritten) {
  const std::vector<std::string> records = {"one", "", std::string(3 << 20, 'x'), "last"};
  EXPECT_EQ(Must(ReadRecords(WriteRecords(records))), records);
}

TEST_F(RecordFile, NoticesEveryFlippedBitAndEveryCut) {
  const FileDigest seal = WriteRecords({"one", "", "three"});
  const std::string whole = Read("/f", files_);
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] ^= 1 << bit % 8;
    Write("/f", damaged, files_);
    EXPECT_EQ(ReadRecords(seal).status().code(), Status::Code::kCorruption) << bit;
    Write("/f", whole.substr(0, bit / 8), files_);
    EXPECT_EQ(ReadRecords(seal).status().code(), Status::Code::kCorruption) << bit;
  }
}

TEST_F(RecordFile, NoticesAnotherFileOfTheSameSize) {
  const FileDigest seal = WriteRecords({"one"});
  WriteRecords({"two"});
  EXPECT_THAT(ReadRecords(seal).status().message(), HasSubstr("does not match the manifest"));
}

TEST_F(RecordFile, DoesNotTakeALaterVersionForDamage) {
  const Status status = ReadRecords(WriteRecords({"one"}, {kType.magic, 2, ""})).status();
  EXPECT_EQ(status.code(), Status::Code::kFailed);
  EXPECT_THAT(status.message(), HasSubstr("upgrade psctl"));
}

}  // namespace
}  // namespace psctl::test
