#include "engine/base/s3_url.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {

std::string_view BucketUrl(std::string_view url) {
  return url.substr(0, url.find('/', kS3Scheme.size()));
}

Status CheckS3Url(std::string_view url) {
  if (!url.starts_with(kS3Scheme)) {
    return InvalidArgument(
        "psctl uses s3:// URLs, and reads data from {}:// only with a program in data.command",
        Printable(url.substr(0, url.find("://"))));
  }
  const std::string_view bucket = BucketUrl(url).substr(kS3Scheme.size());
  if (bucket.find_first_of(":@") != kNowhere) {
    return InvalidArgument(
        "an s3:// URL begins with the bucket; give the server in AWS_ENDPOINT_URL, and the keys in "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  const auto is_allowed = [](char c) { return c == '.' || IsPlainName({&c, 1}); };
  if (bucket.empty() || !std::all_of(bucket.begin(), bucket.end(), is_allowed)) {
    return InvalidArgument("{}: {} is not the name of a bucket", Printable(url), Quote(bucket));
  }
  if (WithoutTrailingSlashes(url).find("//", kS3Scheme.size()) != kNowhere) {
    return InvalidArgument("{}: a key cannot have two slashes in a row", Printable(url));
  }
  return {};
}

}  // namespace psctl
