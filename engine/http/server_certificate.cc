#include "engine/http/server_certificate.h"

#include <gnutls/gnutls.h>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

constexpr size_t kMaxPemBytes = 1 << 20;

// GnuTLS's own errors do not say which of the two files is at fault.
Status ExplainPemError(const ServerCertificate::Paths& paths, const std::string& chain,
                       const std::string& key, int code) {
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
  };
  if (!has(chain, "-----BEGIN CERTIFICATE-----")) {
    return Failed("{}: this file has no certificate in PEM form", paths.chain);
  }
  if (!has(key, "PRIVATE KEY-----")) {
    return Failed("{}: this file has no private key in PEM form", paths.key);
  }
  if (has(key, "BEGIN ENCRYPTED") || has(key, "Proc-Type: 4,ENCRYPTED")) {
    return Failed("{}: the key has a password; `openssl pkey` writes a copy without one",
                  paths.key);
  }
  if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH) {
    return Failed("{}: this is not the key of the first certificate in {}", paths.key, paths.chain);
  }
  return Failed("{} or {} is damaged: {}", paths.chain, paths.key, gnutls_strerror(code));
}

gnutls_datum_t DatumOf(std::string& text) {
  return {Unsigned(text), static_cast<unsigned>(text.size())};
}

}  // namespace

Result<std::unique_ptr<ServerCertificate>> ServerCertificate::Load(FileSystem& files, Paths paths) {
  std::unique_ptr<ServerCertificate> certificate(new ServerCertificate(files, std::move(paths)));
  if (const auto read = certificate->Read(); !read.ok()) {
    return InvalidArgument("cannot use the certificate: {}", read.status().message());
  }
  return certificate;
}

ServerCertificate::Credentials ServerCertificate::credentials() const {
  const MutexLock lock(mutex_);
  return credentials_;
}

Result<bool> ServerCertificate::Read() {
  PSCTL_ASSIGN(std::string chain, ReadFile(files_, paths_.chain, kMaxPemBytes));
  PSCTL_ASSIGN(std::string key, ReadFile(files_, paths_.key, kMaxPemBytes));
  if (texts_ == std::pair(chain, key)) {
    PSCTL_TRY(fault_);
    return false;
  }
  texts_.emplace(chain, key);

  gnutls_certificate_credentials_t allocated = nullptr;
  PSCTL_CHECK(gnutls_certificate_allocate_credentials(&allocated) == 0);
  Credentials parsed(allocated, gnutls_certificate_free_credentials);
  const gnutls_datum_t chain_datum = DatumOf(chain);
  const gnutls_datum_t key_datum = DatumOf(key);
  const int code =
      gnutls_certificate_set_x509_key_mem(allocated, &chain_datum, &key_datum, GNUTLS_X509_FMT_PEM);
  fault_ = code < 0 ? ExplainPemError(paths_, chain, key, code) : Status();
  PSCTL_TRY(fault_);

  const MutexLock lock(mutex_);
  credentials_ = std::move(parsed);
  return true;
}

void ServerCertificate::Refresh(Logger& logger) {
  // A pipe can be read only once.
  for (const std::string& path : {paths_.chain, paths_.key}) {
    if (auto info = files_.Stat(path); info.ok() && info->kind == FileInfo::Kind::kStream) return;
  }
  auto renewed = Read();
  const std::string& warning = renewed.status().message();
  if (std::exchange(last_warning_, warning) != warning && !renewed.ok()) {
    logger.Warning("keeping the earlier certificate: " + warning);
  }
  if (renewed.ok() && *renewed) logger.Info("using the new certificate in " + paths_.chain);
}

}  // namespace psctl
