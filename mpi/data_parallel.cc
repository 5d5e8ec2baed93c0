// A data-parallel step. Its collectives are effects, and so run in the order that the control edges
// here give them:
//
//   1. The announcement of the step's number, which also carries rank 0's rates.
//   2. The start of each bucket, which the schedule puts right after its last gradient.
//   3. The gathers of the gradients that have only some rows.
//   4. The wait for each bucket and for the rates, before the updates.
//   5. The broadcast of rank 0's factor for clipping, if the norm is clipped.
//   6. The mean of the statistics, after their own updates.

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/phase.h"
#include "weir/mpi/job.h"
#include "weir/mpi/ops.h"
#include "weir/mpi/survey.h"
#include "weir/nn/consensus.h"
#include "weir/nn/shapes.h"
#include "weir/nn/weight_gradient.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/scatter.h"
#include "weir/ops/update.h"
#include "weir/session/runtime/runtime.h"

namespace weir::mpi {
namespace {

// With more buckets less is left to send when the backward pass ends, but each costs two latencies.
constexpr int64_t kDefaultBuckets = 8;
constexpr int64_t kLeastBucketBytes = 64 << 10;
constexpr int64_t kMostBucketBytes = 16 << 20;

int64_t BytesOf(const Output& x) { return x.shape().num_elements() * SizeOf(x.dtype()); }

// Averages tensors over the ranks, a bucket at a time.
class Buckets {
 public:
  // Starts them, in the order of `values`. A bucket has one dtype.
  Buckets(const Graph& graph, std::string_view owner, const std::vector<Output>& values,
          int64_t bucket_bytes)
      : graph_(graph) {
    int64_t bytes = 0;
    for (const Output& value : values) {
      if (buckets_.empty() || bytes >= bucket_bytes ||
          value.dtype() != buckets_.back().parts[0].dtype()) {
        buckets_.push_back({absl::StrCat("bucket ", buckets_.size() + 1, " of ", owner)});
        bytes = 0;
      }
      buckets_.back().parts.push_back(value);
      bytes += BytesOf(value);
    }
    for (Bucket& bucket : buckets_) {
      bucket.ticket = Next([&] { return StartMean(bucket.label, bucket.parts); });
    }
  }

  // Builds a collective that comes after all those so far, and before the waits.
  Output Next(absl::FunctionRef<Output()> build) {
    const ControlScope after(graph_, last_);
    last_ = {build()};
    return last_[0];
  }

  // The latest collective, if any.
  const std::vector<Output>& last() const { return last_; }

  // The mean of each value.
  std::vector<Output> Finish() const {
    const ControlScope after(graph_, last_);
    std::vector<Output> means;
    for (const auto& [label, parts, ticket] : buckets_) {
      std::ranges::move(FinishMean(label, parts, ticket), std::back_inserter(means));
    }
    return means;
  }

 private:
  struct Bucket {
    std::string label;
    std::vector<Output> parts;
    Output ticket;
  };

  Graph graph_;
  std::vector<Bucket> buckets_;
  std::vector<Output> last_;
};

int64_t BucketBytes(const std::vector<Output>& values, const DataParallelOptions& options) {
  if (options.bucket_bytes != 0) return options.bucket_bytes;
  int64_t total = 0;
  for (const Output& value : values) total += BytesOf(value);
  return std::clamp(total / kDefaultBuckets, kLeastBucketBytes, kMostBucketBytes);
}

// All the ranks' rows, in the form in which the optimiser finds them again. So it takes the step
// that a single process would, and the rest of the table is never sent.
Output MeanOfRows(const nn::WeightGradient& gradient, Buckets& buckets) {
  const Output rows = buckets.Next([&] { return AllGather(*gradient.rows); });
  const Output values = buckets.Next([&] { return AllGather(gradient.values); });
  return UnsortedSegmentSum(nn::InDType(values / Size(), gradient.weight.dtype()), rows,
                            gradient.weight.shape()[0]);
}

struct Means {
  std::vector<Output> gradients;
  std::vector<Output> last_collective;  // That was started for them.
};

Means MeanGradients(const std::vector<Output>& gradients, const std::vector<Output>& variables,
                    std::string_view owner, const DataParallelOptions& options) {
  std::vector<size_t> dense_positions;
  std::vector<Output> dense;
  std::vector<std::pair<size_t, nn::WeightGradient>> sparse;
  for (const size_t i : OrderOfArrival(gradients)) {
    const auto gradient = nn::WeightGradient::Of(variables[i], gradients[i]);
    if (gradient.rows) {
      sparse.emplace_back(i, gradient);
    } else {
      dense_positions.push_back(i);
      dense.push_back(gradient.values);
    }
  }

  std::vector<Output> means(gradients.size());
  Buckets buckets(GraphOf(variables[0]), owner, dense, BucketBytes(dense, options));
  for (const auto& [i, gradient] : sparse) means[i] = MeanOfRows(gradient, buckets);
  for (auto i = dense_positions.begin(); const Output& mean : buckets.Finish()) {
    means[*i] = nn::InDType(mean, variables[*i].dtype());
    ++i;
  }
  return {means, buckets.last()};
}

// Gives each of the float `variables` the mean of its values on all the ranks.
std::vector<Output> AssignMeans(const Graph& graph, std::vector<Output> variables,
                                std::string_view owner) {
  std::erase_if(variables, [](const Output& variable) {
    return !kFloats.contains(variable.dtype()) || !variable.shape().known();
  });
  std::vector<Output> values(variables.size());
  std::ranges::transform(variables, values.begin(), nn::Widened);
  std::vector<Output> updates = Buckets(graph, owner, values, kMostBucketBytes).Finish();
  for (size_t i = 0; i < variables.size(); ++i) {
    updates[i] = Assign(variables[i], nn::InDType(updates[i], variables[i].dtype()));
  }
  return updates;
}

// Whether the arguments can be averaged. Otherwise nn::ApplyGradients says what is wrong with them.
bool ArePairs(const std::vector<Output>& gradients, const std::vector<Output>& variables) {
  const auto is_pair = [](const Output& gradient, const Output& variable) {
    return gradient.ok() && variable.ok() && variable.shape().known();
  };
  return !variables.empty() && std::ranges::equal(gradients, variables, is_pair);
}

Result<Output> BuildStep(const Session& session, std::vector<Output> gradients,
                         const std::vector<Output>& variables, const nn::Optimizer& optimizer,
                         const nn::StepOptions& step, const DataParallelOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckJoined());
  if (options.bucket_bytes < 0) return InvalidArgument("bucket_bytes cannot be negative");
  if (!ArePairs(gradients, variables)) {
    return nn::ApplyGradients(gradients, variables, optimizer, step);
  }
  const Graph& graph = SessionAccess::RuntimeOf(session)->graph();
  for (size_t i = 0; i < variables.size(); ++i) {
    const Value variable = GraphAccess::ValueOf(variables[i]);
    if (variable.node->graph != GraphAccess::State(graph).get()) {
      return InvalidArgument("'", variable.name(), "' is not in the session's graph");
    }
    gradients[i] = AsGradientOf(variable, gradients[i]);
    WEIR_RETURN_IF_ERROR(gradients[i].status());
  }
  if (Size() == 1) return nn::ApplyGradients(gradients, variables, optimizer, step);

  const std::string name = GraphAccess::State(graph)->scopes.back().prefix + step.name;
  const std::string owner = absl::StrCat("'", name, "'");
  Means means;
  {
    const NameScope scope(graph, step.name);
    means = MeanGradients(gradients, variables, owner, options);
  }
  Output announcement;
  const auto agree_on_rates = [&](const Output& count, const std::vector<Output>& rates) {
    announcement = AnnounceStep(owner, count, rates);
    const ControlScope after(graph, means.last_collective);
    return FinishMean(owner, rates, announcement);
  };
  const nn::Consensus consensus = {agree_on_rates,
                                   [](const Output& factor) { return Broadcast(factor); }};
  Output own_step = nn::ApplyGradientsWith(consensus, means.gradients, variables, optimizer, step);
  if (!own_step.ok()) return own_step;

  const NameScope scope(graph, step.name);
  std::vector<Output> parts = {announcement, own_step};
  if (options.average_statistics) {
    const ControlScope after(graph, {own_step});
    std::ranges::move(
        AssignMeans(graph, VariablesWrittenFor(gradients), "the statistics of " + owner),
        std::back_inserter(parts));
  }
  Output whole = TrainingStep(graph, parts, "all_ranks");
  WEIR_RETURN_IF_ERROR(whole.status());
  WEIR_RETURN_IF_ERROR(BroadcastVariables(session));
  WEIR_RETURN_IF_ERROR(CheckAlike("graphs", FactsOf(whole, gradients)));
  return whole;
}

}  // namespace

Output ApplyGradients(const Session& session, const std::vector<Output>& gradients,
                      const std::vector<Output>& variables, const nn::Optimizer& optimizer,
                      const nn::StepOptions& step, const DataParallelOptions& options) {
  const Result<Output> built = BuildStep(session, gradients, variables, optimizer, step, options);
  if (built.ok()) return *built;
  return Output(built.status().WithContext(absl::StrCat("the step '", step.name, "'")));
}

Output Minimize(const Session& session, const Output& loss, const std::vector<Output>& variables,
                const nn::Optimizer& optimizer, const nn::StepOptions& step,
                const DataParallelOptions& options) {
  if (!loss.ok()) return Output(loss.status());
  return ApplyGradients(
      session,
      Gradients({loss}, variables, {.phase = Phase::kTraining, .recompute = step.recompute}),
      variables, optimizer, step, options);
}

Output Minimize(const Session& session, const Output& loss, const nn::Optimizer& optimizer,
                const nn::StepOptions& step, const DataParallelOptions& options) {
  if (!loss.ok()) return Output(loss.status());
  const auto [gradients, variables] = nn::GradientsOfTrainable(loss, step.recompute);
  return ApplyGradients(session, gradients, variables, optimizer, step, options);
}

}  // namespace weir::mpi
