#include "weir/tools/tuning/subject.h"

#include <algorithm>
#include <random>

#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/ops/matmul.h"
#include "weir/ops/tune/tuner.h"

namespace weir::tune {
namespace {

Result<Operand> RandomConstant(const Shape& shape) {
  const auto recipe = [shape]() -> Result<Tensor> {
    constexpr int64_t kPeriod = 4099;
    WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), kFloat32, shape));
    auto* values = static_cast<float*>(tensor.mutable_data());
    std::minstd_rand random(shape.rank());
    std::uniform_real_distribution<float> uniform(-0.1F, 0.1F);
    for (int64_t i = 0, count = shape.num_elements(); i < count; ++i) {
      values[i] = i < kPeriod ? uniform(random) : values[i - kPeriod];
    }
    return tensor;
  };
  WEIR_ASSIGN_OR_RETURN(ConstantPtr constant, Constant::FromRecipe(kFloat32, shape, recipe));
  return Operand{kFloat32, shape, std::move(constant)};
}

// Builds a fused group, each of whose operations takes the result of the one before.
class Chain {
 public:
  explicit Chain(const Shape& first) : inputs_{{kFloat32, first}}, last_(inputs_[0]) {}

  const Shape& shape() const { return last_.shape; }

  Status Add(std::string_view name, const Attrs& attrs, const std::optional<Operand>& other) {
    const OpDef& op = *BuiltInOps().Find(name);
    AttrReader reader(attrs, &op);
    Operation& operation =
        operations_.emplace_back(op.name, op.parse ? op.parse(reader) : Params());
    WEIR_RETURN_IF_ERROR(reader.status());
    std::vector<Operand> given = {last_};
    operation.inputs = {0};
    if (other) {
      operation.inputs.push_back(static_cast<int>(inputs_.size()));
      inputs_.push_back(given.emplace_back(*other));
    }
    WEIR_ASSIGN_OR_RETURN(const std::vector<Operand> outputs, Infer(op, operation.params, given));
    last_ = results_.emplace_back(outputs[0]);
    return {};
  }

  Problem Finish() && {
    Problem problem{std::move(operations_), inputs_, static_cast<int>(inputs_.size())};
    for (int result = problem.num_inputs; Operation& operation : problem.operations) {
      if (result > problem.num_inputs) operation.inputs[0] = result - 1;
      operation.outputs = {result++};
    }
    problem.operands.insert(problem.operands.end(), results_.begin(), results_.end());
    return problem;
  }

 private:
  std::vector<Operand> inputs_;
  std::vector<Operand> results_;
  std::vector<Operation> operations_;
  Operand last_;
};

Shape Matrices(int64_t count, int64_t rows, int64_t columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  return count == 1 ? Shape{rows, columns} : Shape{count, rows, columns};
}

Result<Operand> Weights(const Workload& workload, const Shape& shape) {
  return workload.constant ? RandomConstant(shape) : Operand{kFloat32, shape};
}

Result<Chain> Convolution(const Workload& workload) {
  const auto& [batch, channels, columns, groups, down, across, depth] = workload.geometry;
  Chain chain({batch, down.input, across.input, channels});
  if (workload.prologue) {
    WEIR_RETURN_IF_ERROR(chain.Add("Mul", {}, Operand{kFloat32, {batch, 1, 1, channels}}));
  }
  const Window window = Window::Of(
      {down.stride, across.stride}, {down.dilation, across.dilation},
      ExplicitPadding{down.pad_before, down.pad_after, across.pad_before, across.pad_after}, kNHWC);
  WEIR_ASSIGN_OR_RETURN(const Operand filter,
                        Weights(workload, {down.size, across.size, channels / groups, columns}));
  WEIR_RETURN_IF_ERROR(chain.Add("Conv2D", window.ToAttrs(Window::kConvolution), filter));
  return chain;
}

Result<Chain> Product(const Workload& w) {
  Chain chain(Matrices(w.matrices(), w.rows(), w.depth(), w.transpose_a));
  WEIR_ASSIGN_OR_RETURN(const Operand b,
                        Weights(w, Matrices(w.matrices(), w.depth(), w.columns(), w.transpose_b)));
  WEIR_RETURN_IF_ERROR(
      w.matrices() == 1
          ? chain.Add("MatMul", {{"transpose_a", w.transpose_a}, {"transpose_b", w.transpose_b}}, b)
          : chain.Add("BatchMatMulV2", {{"adj_x", w.transpose_a}, {"adj_y", w.transpose_b}}, b));
  return chain;
}

}  // namespace

Result<Problem> ProblemOf(const Workload& workload) {
  WEIR_ASSIGN_OR_RETURN(Chain chain,
                        workload.convolves ? Convolution(workload) : Product(workload));
  if (workload.bias) {
    WEIR_ASSIGN_OR_RETURN(const Operand bias, RandomConstant({workload.columns()}));
    WEIR_RETURN_IF_ERROR(chain.Add("AddV2", {}, bias));
  }
  if (workload.residual)
    WEIR_RETURN_IF_ERROR(chain.Add("AddV2", {}, Operand{kFloat32, chain.shape()}));
  if (workload.activation != Activation::kNone) {
    // These two stand for those that clamp, and for the rest.
    WEIR_RETURN_IF_ERROR(
        chain.Add(workload.activation == Activation::kRelu ? "Relu" : "Sigmoid", {}, {}));
  }
  Problem problem = std::move(chain).Finish();
  if (workload.residual) problem.expiring = {problem.num_inputs - 1};
  return problem;
}

Result<std::shared_ptr<Device>> OpenUntuned(SessionOptions options) {
  options.tuning = Tuning::kOff;
  const Backend backend = BuiltInBackend(options);
  if (options.device == kGpu) return backend.open_gpu({options.precision, options.gpu});
  return backend.make_cpu(PoolFor(options.threads));
}

Session RecordingSession(const Graph& graph, SessionOptions options,
                         std::vector<std::unique_ptr<Subject>>& layers) {
  const auto recorded = [&layers](const std::shared_ptr<Device>& device) {
    return Amended(device, [&layers, device](const Problem& problem, const Candidates&) {
      auto layer = std::make_unique<Subject>(device, problem);
      if (!layer->candidate_set || !layer->candidate_set->WorthTuning()) return;
      const auto key = [](const std::unique_ptr<Subject>& one) {
        return one->candidate_set->Key();
      };
      if (std::ranges::count(layers, key(layer), key) == 0) layers.push_back(std::move(layer));
    });
  };
  options.tuning = Tuning::kOff;
  Backend backend = BuiltInBackend(options);
  backend.make_cpu = [recorded, make = backend.make_cpu](std::shared_ptr<ThreadPool> pool) {
    return recorded(make(std::move(pool)));
  };
  backend.open_gpu = [recorded, open = backend.open_gpu](const DeviceOptions& wanted) {
    Result<std::shared_ptr<Device>> gpu = open(wanted);
    if (gpu.ok()) *gpu = recorded(*gpu);
    return gpu;
  };
  return MakeSession(graph, options, std::move(backend));
}

}  // namespace weir::tune
