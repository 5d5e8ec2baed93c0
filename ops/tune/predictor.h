#ifndef WEIR_OPS_TUNE_PREDICTOR_H_
#define WEIR_OPS_TUNE_PREDICTOR_H_

#include <cstddef>
#include <vector>

#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/tune/candidate_set.h"
#include "weir/ops/tune/profile.h"

namespace weir::tune {

struct Prediction {
  Choice choice;
  float log_gflops;
};

// A profile's network, which runs on the CPU's microkernel with no session. Any number of threads
// may use it at once.
class Predictor {
 public:
  explicit Predictor(Profile profile);

  const Profile& profile() const { return profile_; }

  // Whether it was trained with this version of the kernel that the cost rule chose.
  bool Knows(const CandidateSet& candidate_set) const;

  // At most `count` of the valid choices that it knows, best first.
  std::vector<Prediction> Best(const CandidateSet& candidate_set, size_t count) const;

 private:
  // The profile's candidates that the candidate set has, and the choice that each of them is.
  struct Valid {
    std::vector<int> entries;
    std::vector<Prediction> predictions;
  };

  struct PackedLayer {
    int64_t inputs;
    cpu::Panels panels;
    Tensor weights;  // That they lie in.
  };

  Valid ValidOn(const CandidateSet& candidate_set) const;
  std::vector<float> FirstBias(const Workload& workload) const;
  void Score(const std::vector<float>& first_bias, Valid& valid) const;

  Profile profile_;
  std::vector<Profile::Ones> ones_;  // For each of its candidates.
  cpu::TileLoops loops_ = cpu::FindTileLoops();
  std::vector<PackedLayer> layers_;
  int64_t widest_ = 0;  // The most inputs of a layer.
  std::vector<int32_t> row_offsets_;
  std::vector<int32_t> in_order_;
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_PREDICTOR_H_
