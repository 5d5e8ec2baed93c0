#include <algorithm>
#include <array>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/host/text/hashes.h"

namespace weir::host {
namespace {

struct Buckets {
  uint64_t count;
  std::array<uint64_t, 2> key{};
};

Params ParseBuckets(AttrReader& attrs) {
  const auto count = attrs.Get<int64_t>("num_buckets");
  if (count < 1) attrs.Fail("num_buckets", "must be positive");
  Buckets buckets = {static_cast<uint64_t>(count)};
  if (attrs.op().ends_with("Strong")) {
    const auto key = attrs.Get<Ints>("key");
    if (key.size() != 2) attrs.Fail("key", "must have two numbers");
    std::copy_n(key.begin(), std::min<size_t>(key.size(), 2), buckets.key.begin());
  }
  return Params::Of(buckets);
}

template <auto kHash>
Status PutInBuckets(const HostCall& call) {
  const auto& [count, key] = call.params<Buckets>();
  for (int64_t* to = call.out<int64_t>(0).data(); const std::string& text : call.strings(0)) {
    if constexpr (requires { kHash(text); }) {
      *to++ = static_cast<int64_t>(kHash(text) % count);
    } else {
      *to++ = static_cast<int64_t>(kHash(key, text) % count);
    }
  }
  return {};
}

constexpr OpDef kBucketOps[] = {
    Computed<InferEach<kInt64>, PutInBuckets<OldHash>>(
        "StringToHashBucket", "string_tensor: string -> output: int64; num_buckets: int",
        ParseBuckets),
    Computed<InferEach<kInt64>, PutInBuckets<Fingerprint>>(
        "StringToHashBucketFast", "input: string -> output: int64; num_buckets: int", ParseBuckets),
    Computed<InferEach<kInt64>, PutInBuckets<KeyedHash>>(
        "StringToHashBucketStrong", "input: string -> output: int64; num_buckets: int, key: [int]",
        ParseBuckets),
};

}  // namespace

std::span<const OpDef> BucketOps() { return kBucketOps; }

}  // namespace weir::host
