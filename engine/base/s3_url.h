#pragma once

#include "engine/base/status.h"

namespace psctl {

inline constexpr std::string_view kS3Scheme = "s3://";

// Returns the "s3://BUCKET" that `url` begins with. REQUIRES: it begins with kS3Scheme.
std::string_view BucketUrl(std::string_view url);

// Fails with kInvalidArgument unless `url` is "s3://BUCKET" or "s3://BUCKET/KEY". The message never
// repeats a password that the URL may hold.
Status CheckS3Url(std::string_view url);

}  // namespace psctl
