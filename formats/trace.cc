#include "weir/formats/trace.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/io/json.h"

namespace weir {
namespace {

// The fields that all the calls of a step share.
Result<std::string> FieldsOf(const StepProfile& step) {
  WEIR_ASSIGN_OR_RETURN(const std::string ops, Quoted(step.ops));
  WEIR_ASSIGN_OR_RETURN(const std::string node, Quoted(step.node));
  WEIR_ASSIGN_OR_RETURN(const std::string kernel, Quoted(step.kernel));
  return absl::StrFormat(R"("name":%s,"cat":"%s","args":{"node":%s,"kernel":%s})", ops,
                         NameOf(step.device), node, kernel);
}

Result<std::string> Format(const RunProfile& profile) {
  std::vector<std::string> fields;
  for (const StepProfile& step : profile.steps) {
    WEIR_ASSIGN_OR_RETURN(fields.emplace_back(), FieldsOf(step));
  }
  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (const char* separator = "\n"; const auto& [step, start, seconds] : profile.calls) {
    if (step < 0 || step >= std::ssize(fields)) return InvalidArgument("there is no step ", step);
    // "X" is an event with a duration. Times are in microseconds. Those on one track must nest, so
    // each branch has its own.
    absl::StrAppendFormat(&json, R"(%s{"ph":"X","pid":1,"tid":%d,"ts":%.3f,"dur":%.3f,%s})",
                          std::exchange(separator, ",\n"), std::max(profile.steps[step].branch, 1),
                          start * 1e6, seconds * 1e6, fields[step]);
  }
  return json + "\n]}\n";
}

}  // namespace

Status SaveTrace(const RunProfile& profile, const std::filesystem::path& path) {
  const Result<std::string> json = Format(profile);
  return (json.ok() ? WriteFile(path, {{*json}}) : json.status()).WithContext(path.native());
}

}  // namespace weir
