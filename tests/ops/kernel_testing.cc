#include "weir/tests/ops/kernel_testing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

double Get(const Tensor& tensor, int64_t position) {
  return *VisitDType<kOrdered>(tensor.dtype(), [&]<typename T>(std::type_identity<T>) -> double {
    const T& element = static_cast<const T*>(tensor.data())[position];
    if constexpr (std::same_as<T, std::string>) {
      return element.empty() ? 0 : std::stod(element);
    } else {
      return element;
    }
  });
}

void Set(Tensor& tensor, int64_t position, double value) {
  std::ignore = VisitDType<kOrdered>(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    T& element = static_cast<T*>(tensor.mutable_data())[position];
    if constexpr (std::same_as<T, std::string>) {
      element = value == 0 ? "" : std::to_string(value);
    } else if constexpr (std::integral<T>) {
      element = static_cast<T>(static_cast<int64_t>(value));
    } else {
      element = static_cast<T>(value);
    }
  });
}

// A double cannot tell large integers apart, nor every two strings.
bool SameElement(const Tensor& a, const Tensor& b, int64_t position) {
  return *VisitDType(a.dtype(), [&]<typename T>(std::type_identity<T>) -> bool {
    return static_cast<const T*>(a.data())[position] == static_cast<const T*>(b.data())[position];
  });
}

// An output with one more element at each end.
class GuardedOutput {
 public:
  GuardedOutput(DType dtype, const Shape& shape)
      : shape_(shape), whole_(Tensor::Uninitialized(dtype, {shape.num_elements() + 2})) {
    for (int64_t i = 0; i < whole_.num_elements(); ++i) {
      Set(whole_, i, kFloats.contains(dtype) ? NAN : 77);
    }
    Set(whole_, 0, kGuard);
    Set(whole_, whole_.num_elements() - 1, kGuard);
  }

  void* data() { return static_cast<char*>(whole_.mutable_data()) + SizeOf(whole_.dtype()); }

  Result<Tensor> Take() {
    if (Get(whole_, 0) != kGuard || Get(whole_, whole_.num_elements() - 1) != kGuard) {
      return Internal("the kernel wrote outside its output");
    }
    return Tensor::Borrow(whole_.dtype(), data(), shape_).CopyToHost();
  }

 private:
  static constexpr double kGuard = 1;

  Shape shape_;
  Tensor whole_;
};

Result<std::vector<Tensor>> Run(const Problem& problem, const Kernel& kernel) {
  const KernelNeeds& needs = kernel.needs();
  std::vector<const void*> inputs(problem.num_inputs);
  for (int i = 0; i < problem.num_inputs; ++i)
    inputs[i] = problem.input(i).constant->held()->data();
  for (const int i : needs.unread_inputs) inputs[i] = nullptr;
  Tensor scratch = Tensor::Uninitialized(kUInt8, {static_cast<int64_t>(needs.scratch_bytes)});
  std::memset(scratch.mutable_data(), 0xFF, needs.scratch_bytes);
  std::vector<void*> addresses(problem.num_outputs());
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<KernelState> state, kernel.NewState());
  const KernelArgs args = {inputs.data(), addresses.data(), scratch.mutable_data(), state.get()};

  std::vector<Shape> shapes(addresses.size());
  for (int i = 0; i < problem.num_outputs(); ++i) shapes[i] = problem.output(i).shape;
  WEIR_RETURN_IF_ERROR(kernel.Measure(args, shapes));
  std::vector<GuardedOutput> outputs;
  for (int i = 0; i < problem.num_outputs(); ++i) {
    addresses[i] = outputs.emplace_back(problem.output(i).dtype, shapes[i]).data();
  }
  if (const std::optional<int> input = needs.overwritten_input) {
    CopyElements(addresses[0], *problem.input(*input).constant->held());
    inputs[*input] = addresses[0];
  }
  WEIR_RETURN_IF_ERROR(kernel.Run(args));
  std::vector<Tensor> results;
  for (GuardedOutput& output : outputs) {
    WEIR_ASSIGN_OR_RETURN(results.emplace_back(), output.Take());
  }
  return results;
}

using Check = std::function<AssertionResult(const Result<std::vector<Tensor>>&)>;

AssertionResult CheckCandidates(const Problem& problem, int threads, const Check& check) {
  const std::shared_ptr<Device> device = BuiltInBackend().make_cpu(ThreadPool::Shared(threads));
  const Candidates candidates = device->CandidatesFor(problem);
  if (candidates.empty()) return AssertionFailure() << "no kernel runs " << problem.op();
  for (const Candidate& candidate : candidates) {
    const Result<std::unique_ptr<Kernel>> kernel = candidate.prepare();
    const bool declined = kernel.status().code() == StatusCode::kUnimplemented;
    if (declined && &candidate != &candidates.back()) continue;
    AssertionResult result = check(kernel.ok() ? Run(problem, **kernel) : kernel.status());
    if (!result) return result << " (" << candidate.name << ", " << threads << " threads)";
  }
  return AssertionSuccess();
}

Problem ProblemOf(const Node& node) {
  std::vector<Operand> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &Value::operand);
  return Problem::Of(node.op->name, node.params, inputs, node.outputs);
}

AssertionResult CheckEveryWay(const Output& output, const Check& check) {
  if (!output.ok()) return check(output.status());
  const Node& node = *GraphAccess::ValueOf(output).node;
  if (node.op->lower != nullptr && !node.op->lower(node).empty()) {
    const Session session(GraphAccess::GraphOf(node));
    return check(session.Run({}, AllOutputs(output, static_cast<int>(node.outputs.size()))));
  }
  Problem problem = ProblemOf(node);

  AssertionResult result = AssertionSuccess();
  ForEachInstructionSet([&](const std::string& instructions) {
    for (const int threads : {1, 3}) {
      if (!result) return;
      problem.expiring.resize(threads == 1 ? 0 : node.inputs.size());
      std::iota(problem.expiring.rbegin(), problem.expiring.rend(), 0);
      result = CheckCandidates(problem, threads, check);
      if (!result) result << " on " << instructions;
    }
  });
  return result;
}

}  // namespace

void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.rank());
  for (int64_t left = shape.num_elements(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

Tensor Generate(DType dtype, const Shape& shape, const std::function<double(const Index&)>& value) {
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  int64_t position = 0;
  ForEachIndex(shape, [&](const Index& index) { Set(tensor, position++, value(index)); });
  return tensor;
}

Tensor Vector(DType dtype, const std::vector<double>& values) {
  return Generate(dtype, {std::ssize(values)}, [&](const Index& i) { return values[i[0]]; });
}

double At(const Tensor& tensor, const Index& index) {
  int64_t position = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    position = position * tensor.shape()[axis] + index[axis];
  }
  return Get(tensor, position);
}

double BroadcastAt(const Tensor& tensor, const Index& index) {
  Index own(index.end() - tensor.shape().rank(), index.end());
  for (int axis = 0; axis < tensor.shape().rank(); ++axis) own[axis] %= tensor.shape()[axis];
  return At(tensor, own);
}

Tensor Random(DType dtype, const Shape& shape, double low, double high, int seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  return Generate(dtype, shape, [&](const Index&) { return uniform(random); });
}

AssertionResult Near(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return AssertionFailure() << "got " << actual.dtype() << actual.shape() << ", expected "
                              << expected.dtype() << expected.shape();
  }
  for (int64_t i = 0; i < expected.num_elements(); ++i) {
    if (!kFloats.contains(expected.dtype())) {
      if (SameElement(actual, expected, i)) continue;
      return AssertionFailure() << "element " << i << " differs: got " << actual << ", expected "
                                << expected;
    }
    const double got = Get(actual, i), want = Get(expected, i);
    const bool close = std::isfinite(want) && std::abs(got - want) <= tolerance * std::abs(want);
    if (close || got == want || (std::isnan(got) && std::isnan(want))) continue;
    return AssertionFailure() << "element " << i << " of " << actual.dtype() << actual.shape()
                              << " is " << got << ", expected " << want;
  }
  return AssertionSuccess();
}

AssertionResult Computes(const Output& output, const std::vector<Tensor>& expected,
                         double tolerance) {
  return CheckEveryWay(output, [&](const Result<std::vector<Tensor>>& results) {
    if (!results.ok()) return AssertionFailure() << results.status();
    if (results->size() != expected.size())
      return AssertionFailure() << results->size() << " outputs";
    for (size_t i = 0; i < expected.size(); ++i) {
      AssertionResult near = Near((*results)[i], expected[i], tolerance);
      if (!near) return near << " in output " << i << " of " << output.name();
    }
    return AssertionSuccess();
  });
}

Tensor ComputeWith(std::string_view kernel, const Output& output, int threads) {
  const Problem problem = ProblemOf(*GraphAccess::ValueOf(output).node);
  const std::shared_ptr<Device> device = BuiltInBackend().make_cpu(ThreadPool::Shared(threads));
  const Candidates candidates = device->CandidatesFor(problem);
  const auto named = std::ranges::find(candidates, kernel, &Candidate::name);
  if (named == candidates.end()) throw std::runtime_error(std::string(kernel) + " is not offered");
  return Must(Run(problem, *Must(named->prepare())))[0];
}

AssertionResult Fails(const Output& output, std::string_view text) {
  return CheckEveryWay(output, [&](const Result<std::vector<Tensor>>& results) {
    if (results.status().message().find(text) != std::string_view::npos) return AssertionSuccess();
    return AssertionFailure() << "got " << results.status();
  });
}

}  // namespace weir::kernel_testing
