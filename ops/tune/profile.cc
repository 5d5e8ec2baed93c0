#include "weir/ops/tune/profile.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/proto/tuning.pb.h"

namespace weir::tune {
namespace {

using Message = proto::TuningProfile;

constexpr int kFormat = 1;
constexpr int kMostUnits = 1024;  // Of the inputs too.

template <typename... Parts>
Status Damaged(const Parts&... parts) {
  return Error(StatusCode::kDataLoss, "it is damaged: ", parts...);
}

template <typename T>
std::vector<T> VectorOf(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

int InputsOf(const Profile::Family& family) {
  int count = 1;
  for (const Profile::Parameter& parameter : family.parameters)
    count += std::ssize(parameter.values);
  return count;
}

Status ReadFeatures(const Message& message, Profile& profile) {
  for (const Message::Feature& given : message.features()) {
    const auto feature = std::ranges::find(Features(), given.name(), &Feature::name);
    if (feature == Features().end())
      return Unimplemented("it has an input that this version lacks");
    if (!(given.low() <= given.high())) return Damaged("a range is empty");
    profile.features.push_back({&*feature, given.low(), given.high()});
  }
  return {};
}

Status ReadCandidates(const Message& message, Profile& profile) {
  for (const Message::Kernel& kernel : message.kernels()) {
    Profile::Family& family = profile.families.emplace_back(kernel.name(), kernel.version());
    for (const Message::Parameter& parameter : kernel.parameters()) {
      family.parameters.emplace_back(parameter.name(), VectorOf(parameter.values()));
    }
    if (family.parameters.size() > Setting().size()) return Damaged("too many parameters");
  }
  for (const Message::Candidate& candidate : message.candidates()) {
    if (candidate.kernel() < 0 || candidate.kernel() >= message.kernels_size()) {
      return Damaged("a candidate has no kernel");
    }
    const auto allows = [](const Profile::Parameter& parameter, int value) {
      return std::ranges::count(parameter.values, value) != 0;
    };
    const std::vector<int> values = VectorOf(candidate.setting());
    if (!std::ranges::equal(profile.families[candidate.kernel()].parameters, values, allows)) {
      return Damaged("a candidate's setting is not one of its kernel's");
    }
    std::ranges::copy(values, profile.candidates.emplace_back(candidate.kernel()).setting.begin());
  }
  return {};
}

Status ReadLayers(const Message& message, Profile& profile) {
  int64_t inputs = profile.num_inputs();
  for (const Message::Layer& layer : message.layers()) {
    const int64_t units = layer.bias_size();
    if (std::min(inputs, units) == 0 || std::max(inputs, units) > kMostUnits ||
        layer.weights_size() != inputs * units) {
      return Damaged("a layer does not fit its inputs");
    }
    profile.layers.emplace_back(VectorOf(layer.weights()), VectorOf(layer.bias()));
    inputs = units;
  }
  return !profile.candidates.empty() && !profile.layers.empty() && inputs == 1
             ? Status()
             : Damaged("the network is not whole");
}

}  // namespace

float Profile::Range::Encode(const Workload& workload) const {
  if (low == high) return 0;
  return 2 * (std::clamp(feature->of(workload), low, high) - low) / (high - low) - 1;
}

Profile::Family Profile::Family::Of(const SearchSpace& space) {
  Family family{std::string(space.kernel), space.version};
  for (const TuningParameter& parameter : space.parameters) {
    family.parameters.push_back(
        {std::string(parameter.name), {parameter.values.begin(), parameter.values.end()}});
  }
  return family;
}

bool Profile::Family::Describes(const SearchSpace& space) const {
  const auto same = [](const Parameter& known, const TuningParameter& live) {
    return known.name == live.name && std::ranges::equal(known.values, live.values);
  };
  return kernel == space.kernel && version == space.version &&
         std::ranges::equal(parameters, space.parameters, same);
}

Result<Profile> Profile::Parse(std::string_view bytes) {
  Message message;
  if (!message.ParseFromString(bytes) || message.format() == 0) return Damaged("it is no profile");
  if (message.format() != kFormat) {
    return Unimplemented("it has format ", message.format(), ", and this version reads ", kFormat);
  }
  Profile profile{message.chip(), message.threads(), message.command()};
  WEIR_RETURN_IF_ERROR(ReadFeatures(message, profile));
  WEIR_RETURN_IF_ERROR(ReadCandidates(message, profile));
  WEIR_RETURN_IF_ERROR(ReadLayers(message, profile));
  return profile;
}

std::string Profile::Serialize() const {
  Message message;
  message.set_format(kFormat);
  message.set_chip(chip);
  message.set_threads(threads);
  message.set_command(command);
  for (const Range& range : features) {
    Message::Feature& feature = *message.add_features();
    feature.set_name(range.feature->name);
    feature.set_low(range.low);
    feature.set_high(range.high);
  }
  for (const Family& family : families) {
    Message::Kernel& kernel = *message.add_kernels();
    kernel.set_name(family.kernel);
    kernel.set_version(family.version);
    for (const auto& [name, values] : family.parameters) {
      Message::Parameter& parameter = *kernel.add_parameters();
      parameter.set_name(name);
      parameter.mutable_values()->Assign(values.begin(), values.end());
    }
  }
  for (const auto& [family, setting] : candidates) {
    Message::Candidate& candidate = *message.add_candidates();
    candidate.set_kernel(family);
    candidate.mutable_setting()->Assign(setting.begin(),
                                        setting.begin() + families[family].parameters.size());
  }
  for (const auto& [weights, bias] : layers) {
    Message::Layer& layer = *message.add_layers();
    layer.mutable_weights()->Assign(weights.begin(), weights.end());
    layer.mutable_bias()->Assign(bias.begin(), bias.end());
  }
  return message.SerializeAsString();
}

int Profile::num_inputs() const {
  int count = static_cast<int>(features.size());
  for (const Family& family : families) count += InputsOf(family);
  return count;
}

Profile::Ones Profile::OnesOf(const Entry& entry) const {
  int64_t input = std::ssize(features);
  for (int i = 0; i < entry.family; ++i) input += InputsOf(families[i]);
  Ones ones;
  ones.fill(-1);
  ones[0] = static_cast<int16_t>(input++);
  for (int i = 0; const auto& [name, values] : families[entry.family].parameters) {
    const int64_t position = std::ranges::find(values, entry.setting[i]) - values.begin();
    ones[++i] = static_cast<int16_t>(input + position);
    input += std::ssize(values);
  }
  return ones;
}

}  // namespace weir::tune
