// One fuzzer for each of the files that Weir reads. See docs/safety.md.

#ifndef WEIR_TESTS_FUZZ_FUZZERS_H_
#define WEIR_TESTS_FUZZ_FUZZERS_H_

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/message.h"
#include "weir/core/status.h"

namespace weir::fuzz {

struct Fuzzer {
  std::string_view name;

  // Writes the input into an empty folder, or one that only this fuzzer has used, reads it, and
  // runs what it holds. Any error is a fine answer to a bad input.
  Status (*run)(std::string_view input, const std::filesystem::path& folder);

  // Good files, most of which run on the feeds that `run` makes up.
  std::vector<std::string> (*seeds)();

  // What an input encodes, if it is a protobuf message.
  const google::protobuf::Message* message = nullptr;

  // Values for a field that is named "op" or "op_type".
  std::vector<std::string_view> ops = {};
};

std::span<const Fuzzer> Fuzzers();

// The tests' SavedModels.
inline constexpr std::string_view kSavedModels[] = {"tests/formats/data/version_1",
                                                    "tests/formats/data/version_2"};

// The bundle's fuzzer is given the block of an index, then this, and then the shard. It adds the
// checksums, which no mutation would get right.
inline constexpr std::string_view kBeforeShard = "<shard>";

// The file that an ONNX model may name for its external data.
inline constexpr std::string_view kExternalData = "data";

std::vector<std::string> GraphDefSeeds();
std::vector<std::string> OnnxSeeds();
std::vector<std::string> SavedModelSeeds();
std::vector<std::string> BundleSeeds();
std::vector<std::string> SafetensorsSeeds();
std::vector<std::string> NpySeeds();
std::vector<std::string> TunerSeeds();
std::vector<std::string> RequestSeeds();

}  // namespace weir::fuzz

#endif  // WEIR_TESTS_FUZZ_FUZZERS_H_
