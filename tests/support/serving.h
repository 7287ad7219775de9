// Prediction servers, and the logs and versions of online jobs.
#pragma once

#include "engine/base/address.h"
#include "tests/support/cluster.h"

namespace psctl::test {

struct Reply {
  std::vector<double> Scores() const;  // Of /predict, row by row.
  std::string Version() const { return Fields(body).Text("version"); }

  int status = 0;  // 0 if the connection ended first.
  std::string headers;
  std::string body;
};

// One connection.
class HttpClient {
 public:
  explicit HttpClient(const Address& address);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Each of `headers` ends in CRLF.
  static std::string Request(const std::string& method, const std::string& path,
                             const std::string& body = "", const std::string& headers = "");

  bool connected() const { return connected_; }
  void Send(std::string_view bytes) const;
  Reply Receive();
  Reply Ask(const std::string& request);

 private:
  int socket_;
  bool connected_;
  std::string received_;
};

// `psctl serve --model`, once it listens.
class ModelServer {
 public:
  ModelServer(const std::string& directory, const std::string& model, const Words& more = {},
              uint16_t port = 8000);

  const Address& address() const { return address_; }
  Process& process() { return process_; }

  Reply Get(const std::string& path, const std::string& headers = "") const;
  Reply Post(const std::string& path, const std::string& body,
             const std::string& headers = "") const;
  double Metric(const std::string& name) const;

  // These throw if it takes a minute.
  void AwaitVersion(const std::string& version);
  void AwaitLog(const std::string& text);

 private:
  const Address address_;
  Process process_;
};

// Throws if that takes a minute, or the process ends.
void Await(Process& process, const std::string& what, const std::function<bool()>& condition);

// A request to /predict for CSV that has a header and no quotes.
std::string RowsAsJson(const std::string& csv);

// OnePhaseJob or TwoPhaseJob, following logs/ in splits of six hours from 20260101.
std::string AsOnline(const std::string& job);

class OnlineTest : public ClusterTest {
 protected:
  // From 0.
  static std::string Split(size_t number);

  void WriteSplit(const std::string& split, const std::string& text);

  // Writes job.toml, and that many splits with different rows.
  void PrepareLogs(const std::string& job, size_t splits, size_t rows = 200);

  // "1b 2d 3d"
  std::string Versions(const std::string& run);
  std::string VersionPath(const std::string& run, uint64_t number);

  // The version must fold into the very export of its checkpoint, and a delta must have exactly the
  // rows in which that differs from the version before it. Returns how many it deletes.
  size_t ExpectExact(const std::string& run, uint64_t number);
};

}  // namespace psctl::test
