// `psctl serve --model` with a certificate, as curl and openssl see it.
#include <sys/resource.h>

#include <list>

#include "engine/http/http_server.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

class Https : public CommandLineTest {
 protected:
  // Clients trust only root.pem, so they need the intermediate certificate from the server.
  void SetUp() override {
    Prepare(OnePhaseJob(), 64);
    Train("run");
    Write(dir_ / "request.json", RowsAsJson(Read(dir_ / "train.csv")));
    const std::string request = "openssl req -x509 -nodes -newkey ed25519 ";
    SucceedInShell(request + "-subj /CN=root -keyout root.key -out root.pem\n" + request +
                   "-subj /CN=issuer -keyout issuer.key -out issuer.pem -CA root.pem "
                   "-CAkey root.key");
    Issue("first");
  }

  // Writes NAME.key, which is what `make_key` prints, and the chain NAME.pem.
  void Issue(const std::string& name,
             const std::string& make_key = "openssl ecparam -genkey -name prime256v1") {
    SucceedInShell(
        fmt::format("{1} > {0}.key\n"
                    "openssl req -x509 -key {0}.key -subj /CN={0} -addext subjectAltName=IP:{2} "
                    "-addext basicConstraints=CA:FALSE -CA issuer.pem -CAkey issuer.key | "
                    "cat - issuer.pem > {0}.pem",
                    name, make_key, OwnHost()));
  }

  static Words With(const std::string& chain, const std::string& key) {
    return {"--tls-cert", chain, "--tls-key", key};
  }

  static std::string Curl(const std::string& options, const std::string& path) {
    return fmt::format("curl -fsS --noproxy '*' --cacert root.pem {} https://{}:8000{}", options,
                       OwnHost(), path);
  }

  void ExpectScores(const std::string& options = "") {
    const Reply reply = {
        200, "", SucceedInShell(Curl(options + " --data-binary @request.json", "/predict"))};
    EXPECT_EQ(reply.Scores(), Predict("run"));
  }

  void ExpectCertificate(const std::string& name) {
    EXPECT_THAT(SucceedInShell(Curl("-v", "/healthz") + " 2>&1"), HasSubstr("subject: CN=" + name));
  }
};

TEST_F(Https, TakesChainsAndKeysInTheUsualForms) {
  for (const char* make_key :
       {"openssl genrsa 2048", "openssl genrsa -traditional 2048",
        "openssl ecparam -genkey -noout -name secp384r1", "openssl genpkey -algorithm ed25519",
        "openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256"}) {
    SCOPED_TRACE(make_key);
    Issue("own", make_key);
    ModelServer server(dir_.path(), "run", With("own.pem", "own.key"));
    EXPECT_THAT(server.process().Peek().err, HasSubstr("listening on https://"));
    ExpectScores("--tlsv1.3");
    ExpectScores("--tls-max 1.2");
  }
  SucceedInShell("cat first.key first.pem > both.pem");
  const ModelServer server(dir_.path(), "run", With("both.pem", "both.pem"));
  Write(dir_ / "request.json", Read(dir_ / "request.json") + std::string(5 << 20, ' '));
  ExpectScores();
}

TEST_F(Https, RefusesPlainTextOldVersionsAndWeakCiphers) {
  Issue("own", "openssl genrsa 2048");
  const ModelServer server(dir_.path(), "run", With("own.pem", "own.key"));
  EXPECT_EQ(server.Get("/healthz").status, 0);
  const auto connects = [&](const std::string& version, const std::string& ciphers) {
    return Shell(dir_.path(), fmt::format("openssl s_client -connect {} {} -cipher {}:@SECLEVEL=0",
                                          server.address().ToString(), version, ciphers))
               .status == 0;
  };
  EXPECT_TRUE(connects("-tls1_2", "ECDHE-RSA-AES128-GCM-SHA256"));
  EXPECT_FALSE(connects("-tls1_1", "ALL"));
  EXPECT_FALSE(connects("-tls1_2", "AES128-GCM-SHA256"));
  EXPECT_FALSE(connects("-tls1_2", "ECDHE-RSA-AES128-SHA"));
}

TEST_F(Https, ABadCertificateOrKeyIsNamed) {
  Issue("other");
  SucceedInShell(
      "openssl pkey -in first.key -aes128 -passout pass:word > locked.key\n"
      "openssl ec -in first.key -aes128 -passout pass:word > locked-ec.key\n"
      "openssl x509 -in first.pem -outform der > first.der\n"
      "sed 3d first.pem > cut.pem; touch empty");
  const Words serve = {"serve", "--model", "run", "--listen", OwnHost() + ":8000"};
  const auto expect = [&](const char* chain, const char* key, const char* message) {
    ExpectFailure(serve + With(chain, key), 2, {message});
  };
  expect("first.pem", "other.key", "other.key: this is not the key of the first certificate");
  expect("first.pem", "locked.key", "locked.key: the key has a password");
  expect("first.pem", "locked-ec.key", "locked-ec.key: the key has a password");
  expect("first.pem", "nowhere", "nowhere");
  expect("first.pem", "empty", "empty: this file has no private key");
  expect("empty", "empty", "empty: this file has no certificate");
  expect("first.key", "first.pem", "first.key: this file has no certificate");
  expect("first.der", "first.key", "first.der: this file has no certificate in PEM form");
  expect("cut.pem", "first.key", "cut.pem or first.key is damaged");
  ExpectFailure(serve + Words{"--tls-cert", "first.pem"}, 2, {"both --tls-cert and --tls-key"});
  ExpectFailure(serve + Words{"--tls-key", "first.key"}, 2, {"both --tls-cert and --tls-key"});
}

TEST_F(Https, ARenewedCertificateIsUsedOnceItsKeyIsThere) {
  Issue("second");
  ModelServer server(dir_.path(), "run", With("first.pem", "first.key"));
  SucceedInShell("mv second.pem first.pem");
  server.AwaitLog("keeping the earlier certificate: first.key: this is not the key");
  ExpectCertificate("first");
  SucceedInShell("mv second.key first.key");
  server.AwaitLog("using the new certificate");
  ExpectCertificate("second");
  ExpectScores();
}

TEST_F(Https, UnfinishedHandshakesGiveWay) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
  ModelServer server(dir_.path(), "run", With("first.pem", "first.key"));
  std::list<HttpClient> slow;
  for (size_t i = 0; i < HttpServer::kMaxConnections + 100; ++i) {
    // The start of a handshake record.
    slow.emplace_back(server.address()).Send(std::string("\x16\x03\x01\x01\x01\x01", i % 7));
  }
  ExpectScores();
  EXPECT_EQ(slow.front().Receive().status, 0);
  server.AwaitLog("connections closed to make room");
  server.process().Signal(SIGTERM);
  EXPECT_EQ(server.process().Wait().status, 0);
}

}  // namespace
}  // namespace psctl::test
