#include "weir/ops/tune/predictor.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weir::tune {
namespace {

// The candidates that go through the layers together, so that their activations stay in L1.
constexpr int64_t kBlock = 48;

// A library takes milliseconds to prepare, and keeps weights of its own, so it must be predicted to
// be about 5% faster.
constexpr float kLibraryHandicap = 0.05F;

// How to share work among more threads than were ever timed is left to the kernel.
bool SharesByRule(const SearchSpace& space, const Setting& setting) {
  for (size_t i = 0; i < space.parameters.size(); ++i) {
    const TuningParameter& parameter = space.parameters[i];
    if (parameter.shares_work && setting[i] != parameter.values[0]) return false;
  }
  return true;
}

}  // namespace

Predictor::Predictor(Profile profile) : profile_(std::move(profile)) {
  for (const Profile::Entry& entry : profile_.candidates) ones_.push_back(profile_.OnesOf(entry));
  for (size_t i = 1; i < profile_.layers.size(); ++i) {
    const Profile::Layer& layer = profile_.layers[i];
    const int64_t inputs = profile_.layers[i - 1].units();
    Tensor& packed = packed_.emplace_back(
        Tensor::Uninitialized(kFloat32, {loops_.PackedSize(inputs, layer.units())}));
    loops_.pack({layer.weights.data(), layer.units()}, inputs,
                loops_.PanelsAt(static_cast<float*>(packed.mutable_data()), inputs, layer.units()));
    widest_ = std::max(widest_, inputs);
  }
  row_offsets_ = cpu::OffsetsOf({{kBlock, widest_}});
  in_order_ = cpu::OffsetsOf({{widest_, 1}});
}

bool Predictor::Knows(const Menu& menu) const {
  return std::ranges::any_of(profile_.families, [&](const Profile::Family& family) {
    return family.Describes(menu.SpaceOf({}));
  });
}

Predictor::Valid Predictor::ValidOn(const Menu& menu) const {
  const Candidates& offered = menu.offered();
  std::vector<int> candidate_of;  // Each family.
  for (const Profile::Family& family : profile_.families) {
    const auto found = std::ranges::find_if(offered, [&](const Candidate& candidate) {
      return candidate.variants != nullptr && family.Describes(candidate.variants->space);
    });
    candidate_of.push_back(found == offered.end() ? -1 : static_cast<int>(found - offered.begin()));
  }
  const bool trained = menu.workload().threads <= profile_.threads;
  Valid valid;
  for (int i = 0; i < std::ssize(profile_.candidates); ++i) {
    const auto& [family, setting] = profile_.candidates[i];
    if (candidate_of[family] < 0) continue;
    const Variants& variants = *offered[candidate_of[family]].variants;
    if ((trained || SharesByRule(variants.space, setting)) && variants.takes(setting)) {
      valid.entries.push_back(i);
      valid.predictions.push_back({{candidate_of[family], setting}, 0});
    }
  }
  return valid;
}

// The part of the first layer that all the candidates share.
std::vector<float> Predictor::SumOfFeatures(const Workload& workload) const {
  const Profile::Layer& first = profile_.layers[0];
  std::vector<float> sums = first.bias;
  const float* row = first.weights.data();
  for (const Profile::Range& range : profile_.features) {
    const float input = range.Encode(workload);
    for (float& sum : sums) sum += input * *row++;
  }
  return sums;
}

void Predictor::Score(std::span<const float> shared, Valid& valid) const {
  const std::vector<Profile::Layer>& layers = profile_.layers;
  std::vector<float> x(kBlock * widest_), y(kBlock * widest_);
  for (int64_t first = 0; first < std::ssize(valid.entries); first += kBlock) {
    const int64_t count = std::min(kBlock, std::ssize(valid.entries) - first);
    for (int64_t i = 0; i < count; ++i) {
      float* sums = &x[i * widest_];
      std::ranges::fill(std::span(sums, shared.size()), 0.0F);
      for (const int64_t input : ones_[valid.entries[first + i]]) {
        if (input < 0) break;
        loops_.add({&layers[0].weights[input * layers[0].units()]}, 1, layers[0].units(), {sums});
      }
    }
    loops_.scale({x.data(), widest_}, count, layers[0].units(), nullptr,
                 {.bias = shared.data(), .low = 0}, {x.data(), widest_});
    for (size_t k = 1; k < layers.size(); ++k, x.swap(y)) {
      const int64_t inputs = layers[k - 1].units();
      cpu::TileEpilogue epilogue{.bias = layers[k].bias.data()};
      if (k + 1 < layers.size()) epilogue.low = 0;
      auto* weights = const_cast<float*>(static_cast<const float*>(packed_[k - 1].data()));
      loops_.multiply({x.data(), std::span(row_offsets_).first(count),
                       std::span(in_order_).first(inputs), /*dense=*/true},
                      loops_.PanelsAt(weights, inputs, layers[k].units()), epilogue,
                      {y.data(), widest_});
    }
    for (int64_t i = 0; i < count; ++i) valid.predictions[first + i].log_gflops = x[i * widest_];
  }
}

std::vector<Prediction> Predictor::Best(const Menu& menu, size_t count) const {
  Valid valid = ValidOn(menu);
  Score(SumOfFeatures(menu.workload()), valid);
  std::vector<Prediction>& all = valid.predictions;
  std::erase_if(all, [](const Prediction& one) { return std::isnan(one.log_gflops); });
  const auto merit = [&](const Prediction& one) {
    return one.log_gflops - (menu.SpaceOf(one.choice).is_library ? kLibraryHandicap : 0);
  };
  count = std::min(count, all.size());
  std::ranges::partial_sort(all, all.begin() + static_cast<int64_t>(count), std::greater(), merit);
  all.resize(count);
  return std::move(all);
}

}  // namespace weir::tune
