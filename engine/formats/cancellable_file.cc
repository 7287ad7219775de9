#include "engine/formats/cancellable_file.h"

#include <future>
#include <thread>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

class CancellableFile final : public InputFile {
 public:
  CancellableFile(std::unique_ptr<InputFile> file, std::function<bool()> cancelled)
      : stream_(std::make_shared<Stream>()), cancelled_(std::move(cancelled)) {
    stream_->file = std::move(file);
  }

  Result<size_t> Read(char* to, size_t size) override {
    if (stream_ == nullptr) return Stopped("stopped");
    std::packaged_task read([stream = stream_, size] {
      return stream->file->Read(AtLeast(size, &stream->text), size);
    });
    std::future<Result<size_t>> result = read.get_future();
    std::thread thread(std::move(read));
    while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (!cancelled_()) continue;
      thread.detach();
      stream_.reset();
      return Stopped("stopped");
    }
    thread.join();
    PSCTL_ASSIGN(const size_t count, result.get());
    return stream_->text.copy(to, count);
  }

 private:
  // What a read needs, even if it outlasts this object.
  struct Stream {
    std::unique_ptr<InputFile> file;
    std::string text;
  };

  std::shared_ptr<Stream> stream_;  // Null once a read has been cancelled.
  const std::function<bool()> cancelled_;
};

}  // namespace

Result<std::unique_ptr<InputFile>> MakeCancellable(std::unique_ptr<InputFile> file,
                                                   std::function<bool()> cancelled) {
  PSCTL_ASSIGN(const FileInfo info, file->Stat());
  if (info.kind != FileInfo::Kind::kStream) return file;
  return std::unique_ptr<InputFile>(
      std::make_unique<CancellableFile>(std::move(file), std::move(cancelled)));
}

}  // namespace psctl
