#include "engine/formats/text_file.h"

#include <iconv.h>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr size_t kChunkBytes = 128 << 10;

class StoredFile final : public TextFile {
 public:
  explicit StoredFile(std::unique_ptr<InputFile> file) : file_(std::move(file)) {}

  Result<size_t> Read(char* to, size_t size) override {
    PSCTL_ASSIGN(const size_t read, file_->Read(to, size));
    position_ += read;
    return read;
  }

  Status Skip(uint64_t bytes) override {
    position_ += bytes;
    return file_->Skip(bytes);
  }

  uint64_t stored_bytes_read() const override { return position_; }

 private:
  const std::unique_ptr<InputFile> file_;
  uint64_t position_ = 0;
};

// Lets the first bytes of a file be looked at, even if it is a pipe.
class PeekedFile final : public TextFile {
 public:
  static Result<std::unique_ptr<PeekedFile>> Open(std::unique_ptr<TextFile> source) {
    auto file = std::make_unique<PeekedFile>();
    file->source_ = std::move(source);
    file->start_.resize(8);
    PSCTL_ASSIGN(const size_t read, file->source_->Read(file->start_.data(), file->start_.size()));
    file->start_.resize(read);
    return file;
  }

  std::string_view start() const { return start_; }

  // A '?' in `magic` matches any byte.
  bool StartsWith(std::string_view magic) const {
    return std::ranges::equal(
        magic, std::string_view(start_).substr(0, magic.size()),
        [](char wanted, char byte) { return wanted == '?' || wanted == byte; });
  }

  Result<size_t> Read(char* to, size_t size) override {
    const size_t held = start_.copy(to, size);
    start_.erase(0, held);
    // Return the peeked bytes by themselves, since a failing read of the source would hide them.
    return held > 0 ? Result<size_t>(held) : source_->Read(to, size);
  }

  Status Skip(uint64_t bytes) override {
    const size_t held = std::min<uint64_t>(bytes, start_.size());
    start_.erase(0, held);
    return bytes > held ? source_->Skip(bytes - held) : Status();
  }

  uint64_t stored_bytes_read() const override { return source_->stored_bytes_read(); }

 private:
  std::unique_ptr<TextFile> source_;
  std::string start_;
};

// A file that decompresses or converts another file.
class Decoder : public TextFile {
 public:
  explicit Decoder(std::unique_ptr<TextFile> source) : source_(std::move(source)) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  Result<size_t> Read(char* to, size_t size) final {
    std::span<char> room(to, size);
    while (!room.empty() && fault_.ok() && !ended_) {
      const size_t before = input_.size() + room.size();
      fault_ = Decode(&input_, &room);
      if (!fault_.ok() || input_.size() + room.size() < before) continue;
      if (room.size() < size) break;  // There may be too little room for the next character.
      fault_ = Refill();
    }
    if (room.size() == size) PSCTL_TRY(fault_);
    return size - room.size();
  }

  uint64_t stored_bytes_read() const final {
    return source_->stored_bytes_read() - std::min(input_.size(), source_->stored_bytes_read());
  }

 protected:
  // Decodes as much as possible from `input` into `room`, and advances both.
  virtual Status Decode(std::string_view* input, std::span<char>* room) = 0;

  // Called at the end of the source, with the `unused` input. Fails if the data is truncated.
  virtual Status End(std::string_view unused) = 0;

 private:
  Status Refill() {
    buffer_.erase(0, buffer_.size() - input_.size());
    const size_t kept = buffer_.size();
    buffer_.resize(kept + kChunkBytes);
    PSCTL_ASSIGN(const size_t read, source_->Read(&buffer_[kept], kChunkBytes));
    buffer_.resize(kept + read);
    input_ = buffer_;
    ended_ = read == 0;
    return ended_ ? End(input_) : Status();
  }

  const std::unique_ptr<TextFile> source_;
  std::string buffer_;
  std::string_view input_;  // The part of buffer_ that is not decoded yet.
  bool ended_ = false;
  Status fault_;
};

// Decodes gzip, and also the zlib format, which Hadoop names .deflate.
class GzipDecoder final : public Decoder {
 public:
  explicit GzipDecoder(std::unique_ptr<TextFile> source) : Decoder(std::move(source)) {
    constexpr int kEitherHeader = 32 + MAX_WBITS;
    PSCTL_CHECK(inflateInit2(&stream_, kEitherHeader) == Z_OK);
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }

 private:
  Status Decode(std::string_view* input, std::span<char>* room) override {
    if (between_members_) {
      // Files joined with cat are several members, and tapes pad them with zeros.
      input->remove_prefix(std::min(input->find_first_not_of('\0'), input->size()));
      if (input->empty()) return {};
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input->data());
    stream_.avail_in = static_cast<uInt>(input->size());
    stream_.next_out = reinterpret_cast<Bytef*>(room->data());
    stream_.avail_out = static_cast<uInt>(room->size());
    const int code = inflate(&stream_, Z_NO_FLUSH);
    input->remove_prefix(input->size() - stream_.avail_in);
    *room = room->last(stream_.avail_out);
    between_members_ = code == Z_STREAM_END;
    if (code == Z_OK || code == Z_STREAM_END || code == Z_BUF_ERROR) return {};
    return BadData("the gzip data is damaged ({})",
                   stream_.msg != nullptr ? stream_.msg : zError(code));
  }

  Status End(std::string_view /*unused*/) override {
    return between_members_ ? Status() : BadData("the gzip data is cut short");
  }

  z_stream stream_ = {};
  bool between_members_ = false;
};

class IconvDecoder final : public Decoder {
 public:
  // Takes ownership of `converter`.
  IconvDecoder(std::unique_ptr<TextFile> source, iconv_t converter, std::string encoding)
      : Decoder(std::move(source)), converter_(converter), encoding_(std::move(encoding)) {}
  ~IconvDecoder() override { iconv_close(converter_); }

 private:
  Status Decode(std::string_view* input, std::span<char>* room) override {
    if (input->empty()) return {};
    char* from = const_cast<char*>(input->data());
    char* to = room->data();
    size_t input_left = input->size();
    size_t room_left = room->size();
    const bool invalid =
        iconv(converter_, &from, &input_left, &to, &room_left) == SIZE_MAX && errno == EILSEQ;
    *input = {from, input_left};
    *room = {to, room_left};
    return invalid ? BadData("the {} text is damaged, or data.encoding is wrong", encoding_)
                   : Status();
  }

  Status End(std::string_view unused) override {
    return unused.empty() ? Status() : BadData("the {} text is cut short", encoding_);
  }

  iconv_t converter_;
  const std::string encoding_;
};

class ZstdDecoder final : public Decoder {
 public:
  explicit ZstdDecoder(std::unique_ptr<TextFile> source) : Decoder(std::move(source)) {
    PSCTL_CHECK(stream_ != nullptr);
    // The default window limit would reject the output of `zstd --long=31`.
    ZSTD_DCtx_setParameter(stream_, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  ~ZstdDecoder() override { ZSTD_freeDStream(stream_); }

 private:
  Status Decode(std::string_view* input, std::span<char>* room) override {
    if (input->empty() && between_frames_) return {};
    ZSTD_inBuffer from = {input->data(), input->size(), 0};
    ZSTD_outBuffer to = {room->data(), room->size(), 0};
    const size_t code = ZSTD_decompressStream(stream_, &to, &from);
    if (ZSTD_isError(code) != 0) {
      return BadData("the zstd data cannot be read ({})", ZSTD_getErrorName(code));
    }
    input->remove_prefix(from.pos);
    *room = room->subspan(to.pos);
    between_frames_ = code == 0;
    return {};
  }

  Status End(std::string_view /*unused*/) override {
    return between_frames_ ? Status() : BadData("the zstd data is cut short");
  }

  ZSTD_DStream* const stream_ = ZSTD_createDStream();
  bool between_frames_ = false;
};

// Fails, with advice on how to read the file, if it has a known but unsupported binary format.
Status CheckNotForeign(const PeekedFile& file, std::string_view name) {
  using namespace std::string_view_literals;
  struct Packer {
    std::string_view magic, kind, command;
  };
  for (const Packer& packer :
       {Packer{"\xfd"
               "7zXZ\0"sv,
               "an xz file", R"("xz", "-dc")"},
        Packer{"\x04\x22\x4d\x18", "an lz4 file", R"("lz4", "-dc")"},
        Packer{"BZh?1AY&", "a bzip2 file", R"("bzip2", "-dc")"},
        Packer{"\x89LZO", "an lzop file", R"("lzop", "-dc")"},
        Packer{"\xff\x06\0\0sNaP"sv, "a framed Snappy file", R"("snzip", "-dc")"},
        Packer{"SEQ\x06", "a Hadoop SequenceFile", R"("hadoop", "fs", "-text")"},
        Packer{"PK\x03\x04", "a zip archive or a spreadsheet", R"("unzip", "-p")"}}) {
    if (!file.StartsWith(packer.magic)) continue;
    return BadData("this is {}; save it as text, or unpack it with data.command = [{}]",
                   packer.kind, packer.command);
  }
  // Hadoop's block codecs have no magic number, but begin with a length, whose first byte is 0.
  for (const std::string_view codec : {".snappy", ".lz4", ".lzo_deflate"}) {
    if (!name.ends_with(codec) || !file.StartsWith("\0"sv)) continue;
    return BadData(
        R"(this has Hadoop's {} codec; unpack it with data.command = ["hadoop", "fs", "-text"])",
        codec.substr(1));
  }
  const char* kind = file.StartsWith("ORC") && name.ends_with(".orc")        ? "ORC"
                     : file.StartsWith("Obj\x01")                            ? "Avro"
                     : file.StartsWith("ARROW1\0"sv)                         ? "Feather"
                     : file.StartsWith("PARE") && name.ends_with(".parquet") ? "encrypted Parquet"
                                                                             : nullptr;
  return kind == nullptr ? Status()
                         : BadData("this is {}; save it as plain Parquet or as text", kind);
}

Result<std::unique_ptr<TextFile>> Decode(std::unique_ptr<InputFile> stored, std::string_view name,
                                         std::string encoding) {
  PSCTL_ASSIGN(auto file, PeekedFile::Open(std::make_unique<StoredFile>(std::move(stored))));
  // Some zlib headers are also valid text, so they count only if the file's name ends in .deflate.
  if (file->StartsWith("\x1f\x8b") || (file->StartsWith("\x78\x9c") && encoding.empty()) ||
      (file->StartsWith("\x78") && name.ends_with(".deflate"))) {
    PSCTL_ASSIGN(file, PeekedFile::Open(std::make_unique<GzipDecoder>(std::move(file))));
  } else if (file->StartsWith("\x28\xb5\x2f\xfd") || file->StartsWith("\x50\x2a\x4d\x18")) {
    // The second magic number is that of the skippable frame with which pzstd begins a file.
    PSCTL_ASSIGN(file, PeekedFile::Open(std::make_unique<ZstdDecoder>(std::move(file))));
  }
  PSCTL_TRY(CheckNotForeign(*file, name));
  if (file->StartsWith("\xff\xfe") || file->StartsWith("\xfe\xff")) {
    if (!Lowercase(encoding).starts_with("utf-32")) encoding = "UTF-16";
  } else if (file->StartsWith("\xef\xbb\xbf")) {
    PSCTL_TRY(file->Skip(3));
    encoding.clear();
  }
  if (encoding.empty() || BeginsParquet(file->start()) || file->StartsWith("{\"")) {
    return std::unique_ptr<TextFile>(std::move(file));
  }
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return BadData("this system cannot convert {}; save the file as UTF-8", encoding);
  }
  return std::unique_ptr<TextFile>(
      std::make_unique<IconvDecoder>(std::move(file), converter, encoding));
}

}  // namespace

bool BeginsParquet(std::string_view start) {
  // A CSV header could begin with a column named PAR1. In Parquet, the magic is followed by Thrift
  // data, whose first byte is a control character that text would not have.
  return start.size() > 4 && start.starts_with("PAR1") && start[4] >= '\x10' && start[4] < '\x1f';
}

Result<std::unique_ptr<TextFile>> OpenText(std::unique_ptr<InputFile> stored,
                                           const std::string& name, const std::string& encoding) {
  auto file = Decode(std::move(stored), name, encoding);
  if (file.status().code() == Status::Code::kBadData) return file.status().At(name + ":1");
  return file;
}

}  // namespace psctl
