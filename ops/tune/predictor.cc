#include "weir/ops/tune/predictor.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include "weir/core/budget.h"

namespace weir::tune {
namespace {

// The candidates that go through the layers together, so that their activations stay in L1.
constexpr int64_t kBlock = 24;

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
  // Its few KiB are no model's doing, and must not be refused.
  const auto own_budget = std::make_shared<Budget>(Limits());
  const BudgetScope scope(*own_budget);
  for (const Profile::Entry& entry : profile_.candidates) ones_.push_back(profile_.OnesOf(entry));
  // The features' share of the first layer is the same for all the candidates, so it joins the
  // bias.
  int64_t inputs = profile_.num_inputs() - std::ssize(profile_.features);
  for (const Profile::Layer& layer : profile_.layers) {
    const int64_t units = layer.units();
    Tensor weights = Tensor::Uninitialized(kFloat32, {loops_.PackedSize(inputs, units)});
    if (!weights.ok()) throw std::bad_alloc();  // As the vectors here do.
    const cpu::Panels panels =
        loops_.PanelsAt(static_cast<float*>(weights.mutable_data()), inputs, units);
    loops_.pack({std::span(layer.weights).last(inputs * units).data(), units}, inputs, panels);
    layers_.push_back({inputs, panels, std::move(weights)});
    widest_ = std::max(widest_, std::exchange(inputs, units));
  }
  row_offsets_ = cpu::OffsetsOf({{kBlock, widest_}});
  in_order_ = cpu::OffsetsOf({{widest_, 1}});
}

bool Predictor::Knows(const CandidateSet& candidate_set) const {
  return std::ranges::any_of(profile_.families, [&](const Profile::Family& family) {
    return family.Describes(candidate_set.space());
  });
}

Predictor::Valid Predictor::ValidOn(const CandidateSet& candidate_set) const {
  const Candidates& offered = candidate_set.offered();
  std::vector<int> candidate_of;  // Each family.
  for (const Profile::Family& family : profile_.families) {
    const auto found = std::ranges::find_if(offered, [&](const Candidate& candidate) {
      return candidate.variants != nullptr && family.Describes(candidate.variants->space);
    });
    candidate_of.push_back(found == offered.end() ? -1 : static_cast<int>(found - offered.begin()));
  }
  const bool trained = candidate_set.workload().threads <= profile_.threads;
  Valid valid;
  valid.entries.reserve(profile_.candidates.size());
  valid.predictions.reserve(profile_.candidates.size());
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

std::vector<float> Predictor::FirstBias(const Workload& workload) const {
  const Profile::Layer& first = profile_.layers[0];
  std::vector<float> sums = first.bias;
  const float* row = first.weights.data();
  for (const Profile::Range& range : profile_.features) {
    const float input = range.Encode(workload);
#pragma omp simd
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += input * row[i];
    row += sums.size();
  }
  return sums;
}

void Predictor::Score(const std::vector<float>& first_bias, Valid& valid) const {
  const int64_t features = std::ssize(profile_.features);
  std::vector<float> x(kBlock * widest_), y(kBlock * widest_);
  for (int64_t first = 0; first < std::ssize(valid.entries); first += kBlock) {
    const int64_t count = std::min(kBlock, std::ssize(valid.entries) - first);
    std::fill_n(x.begin(), count * widest_, 0.0F);
    for (int64_t i = 0; i < count; ++i) {
      for (const int64_t input : ones_[valid.entries[first + i]]) {
        if (input >= 0) x[i * widest_ + input - features] = 1;
      }
    }
    for (size_t k = 0; k < layers_.size(); ++k, x.swap(y)) {
      cpu::TileEpilogue epilogue{.bias = (k == 0 ? first_bias : profile_.layers[k].bias).data()};
      if (k + 1 < layers_.size()) epilogue.low = 0;
      loops_.multiply({x.data(), std::span(row_offsets_).first(count),
                       std::span(in_order_).first(layers_[k].inputs), /*dense=*/true},
                      layers_[k].panels, epilogue, {y.data(), widest_});
    }
    for (int64_t i = 0; i < count; ++i) valid.predictions[first + i].log_gflops = x[i * widest_];
  }
}

std::vector<Prediction> Predictor::Best(const CandidateSet& candidate_set, size_t count) const {
  Valid valid = ValidOn(candidate_set);
  Score(FirstBias(candidate_set.workload()), valid);
  std::vector<Prediction>& all = valid.predictions;
  std::erase_if(all, [](const Prediction& one) { return std::isnan(one.log_gflops); });
  const auto merit = [&](const Prediction& one) {
    return one.log_gflops - (candidate_set.SpaceOf(one.choice).is_library ? kLibraryHandicap : 0);
  };
  count = std::min(count, all.size());
  std::ranges::partial_sort(all, all.begin() + static_cast<int64_t>(count), std::greater(), merit);
  all.resize(count);
  return std::move(all);
}

}  // namespace weir::tune
