#include "weir/tests/ops/cuda/emulation/stand_ins.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <vector>

#include "weir/core/errors.h"
#include "weir/core/half.h"
#include "weir/tests/ops/cuda/emulation/driver.h"

namespace weir::cuda {
namespace {

std::string Fault() {
  const char* fault = std::getenv("WEIR_EMULATED_FAULT");
  return fault == nullptr ? "" : fault;
}

// The elements at one address.
struct Elements {
  float operator[](int64_t i) const {
    if (dtype == kFloat32) return static_cast<const float*>(data)[i];
    return dtype == kFloat16 ? float{static_cast<const Float16*>(data)[i]}
                             : static_cast<const BFloat16*>(data)[i];
  }

  void Set(int64_t i, double value) const {
    const auto x = static_cast<float>(value);
    if (dtype == kFloat32) static_cast<float*>(data)[i] = x;
    if (dtype == kFloat16) static_cast<Float16*>(data)[i] = Float16(x);
    if (dtype == kBFloat16) static_cast<BFloat16*>(data)[i] = BFloat16(x);
  }

  DType dtype;
  void* data;
};

using Index = std::array<int64_t, 4>;

void ForEachIndex(const Index& sizes, absl::FunctionRef<void(const Index&)> visit) {
  for (int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++i) {
    visit({i / sizes[3] / sizes[2] / sizes[1], i / sizes[3] / sizes[2] % sizes[1],
           i / sizes[3] % sizes[2], i % sizes[3]});
  }
}

// A tensor of cuDNN's, in float64. An axis of size 1 broadcasts.
class Loaded {
 public:
  Loaded(const CudnnTensor& tensor, void* data, bool read = true)
      : tensor_(tensor), elements_{tensor.dtype, data}, values_(Dense({tensor.sizes[0], 0, 0, 0})) {
    if (read)
      ForEachIndex(tensor.sizes, [&](const Index& at) { (*this)[at] = elements_[Strided(at)]; });
  }

  double& operator[](Index at) {
    for (int axis = 0; axis < 4; ++axis) at[axis] = tensor_.sizes[axis] == 1 ? 0 : at[axis];
    return values_[Dense(at)];
  }

  void Store() {
    ForEachIndex(tensor_.sizes, [&](const Index& at) { elements_.Set(Strided(at), (*this)[at]); });
  }

 private:
  int64_t Dense(const Index& at) const {
    return ((at[0] * tensor_.sizes[1] + at[1]) * tensor_.sizes[2] + at[2]) * tensor_.sizes[3] +
           at[3];
  }
  int64_t Strided(const Index& at) const {
    return std::inner_product(at.begin(), at.end(), tensor_.strides.begin(), int64_t{0});
  }

  CudnnTensor tensor_;
  Elements elements_;
  std::vector<double> values_;
};

using Addresses = std::vector<void*>;

double Rectify(double x, const std::string& fault) {
  return x > 0 || (std::isnan(x) && fault != "drop_nan") ? x : 0;
}

// A wrong kernel is wrong in only one result.
double Spoil(double x, bool chosen, const std::string& fault) {
  return chosen && fault == "wrong" ? x + 1 : x;
}

void Compute(const MatmulCall& call, const Addresses& at, const std::string& fault) {
  const auto element = [&](const MatmulCall::Layout& m, int operand, int64_t matrix, int64_t row,
                           int64_t column) {
    if (m.transposed) std::swap(row, column);
    return double{
        Elements{m.dtype, at[operand]}[matrix * m.batch_stride + column * m.leading + row]};
  };
  const MatmulCall::Layout& d = call.d;
  const int64_t depth = call.a.transposed ? call.a.rows : call.a.columns;
  const Index sizes = {1, call.batch, d.columns, d.rows};
  ForEachIndex(sizes, [&](const Index& index) {
    const auto [_, matrix, column, row] = index;
    double sum = call.adds_c ? element(d, MatmulCall::kC, matrix, row, column) : 0;
    if (call.adds_bias) sum += Elements{d.dtype, at[MatmulCall::kBias]}[row];
    for (int64_t k = 0; k < depth; ++k) {
      sum += element(call.a, MatmulCall::kA, matrix, row, k) *
             element(call.b, MatmulCall::kB, matrix, k, column);
    }
    if (call.activation == MatmulCall::kRelu) sum = Rectify(sum, fault);
    if (call.activation == MatmulCall::kGeluTanh)
      sum *= (1 + std::tanh(0.7978845608 * (sum + 0.044715 * sum * sum * sum))) / 2;
    Elements{d.dtype, at[MatmulCall::kD]}.Set(
        matrix * d.batch_stride + column * d.leading + row,
        Spoil(sum, index == Index{0, call.batch - 1, d.columns - 1, d.rows - 1}, fault));
  });
}

void Compute(const ConvolutionCall& call, const Addresses& at, const std::string& fault) {
  using enum ConvolutionCall::Operand;
  Loaded x(call.x, at[kX], call.computes != kX), w(call.w, at[kW], call.computes != kW),
      y(call.y, at[kY], call.computes != kY);
  const int64_t channels = call.w.sizes[1],
                outputs = call.w.sizes[0] / (call.x.sizes[1] / channels);
  ForEachIndex(call.y.sizes, [&](const Index& result) {
    const auto [n, k, p, q] = result;
    double& sum = y[result];
    for (int64_t r = 0; r < call.w.sizes[2]; ++r) {
      for (int64_t s = 0; s < call.w.sizes[3]; ++s) {
        const int64_t row = p * call.strides[0] + r * call.dilations[0] - call.pad_before[0];
        const int64_t column = q * call.strides[1] + s * call.dilations[1] - call.pad_before[1];
        if (row < 0 || row >= call.x.sizes[2] || column < 0 || column >= call.x.sizes[3]) continue;
        for (int64_t c = 0; c < channels; ++c) {
          double &cell = x[{n, k / outputs * channels + c, row, column}], &weight = w[{k, c, r, s}];
          if (call.computes == kY) sum += cell * weight;
          if (call.computes == kX) cell += sum * weight;
          if (call.computes == kW) weight += sum * cell;
        }
      }
    }
  });
  if (call.computes == kY) {
    Loaded z(call.y, at[kZ], call.adds_z),
        bias(call.bias.value_or(call.y), at[kBias], call.bias.has_value());
    ForEachIndex(call.y.sizes, [&](const Index& index) {
      double& sum = y[index] += z[index] + bias[index];
      if (call.activation == ConvolutionCall::kSwish) sum /= 1 + std::exp(-sum);
      if (call.activation == ConvolutionCall::kRelu) sum = Rectify(sum, fault);
      if (call.activation == ConvolutionCall::kRelu6) sum = std::min(Rectify(sum, fault), 6.0);
    });
  }
  Loaded& computed = call.computes == kY ? y : call.computes == kX ? x : w;
  computed[{}] = Spoil(computed[{}], true, fault);
  computed.Store();
}

void Compute(const AttentionCall& call, const Addresses& at, const std::string& fault) {
  using enum AttentionCall::Operand;
  const bool back = call.backward;
  const CudnnTensor one = {kFloat32, {1, 1, 1, 1}, {}};
  Loaded q(call.q, at[kQ]), k(call.k, at[kK]), v(call.v, at[kV]), o(call.o, at[kO], back);
  Loaded bias(call.bias.value_or(one), at[kBias], call.bias.has_value()),
      logs(call.statistics.value_or(one), at[kStatistics], back);
  Loaded d_o(call.o, at[kDO], back), dq(call.q, at[kDQ], false), dk(call.k, at[kDK], false),
      dv(call.v, at[kDV], false);
  const int64_t keys = call.k.sizes[2], depth = call.q.sizes[3], columns = call.v.sizes[3];
  ForEachIndex({call.q.sizes[0], call.q.sizes[1], call.q.sizes[2], 1}, [&](const Index& query) {
    const auto [b, h, i, _] = query;
    std::vector<double> scores(keys);
    for (int64_t j = 0; j < keys; ++j) {
      for (int64_t d = 0; d < depth; ++d) scores[j] += q[{b, h, i, d}] * k[{b, h, j, d}];
      scores[j] = scores[j] * call.scale + bias[{b, h, i, j}];
    }
    const double most = std::ranges::max(scores);
    double sum = 0, mean_slope = 0;
    for (const double score : scores) sum += std::exp(score - most);
    if (!back) logs[query] = most + std::log(sum);
    for (int64_t c = 0; back && c < columns; ++c) mean_slope += d_o[{b, h, i, c}] * o[{b, h, i, c}];
    for (int64_t j = 0; j < keys; ++j) {
      const double weight =
          back ? std::exp(scores[j] - logs[query]) : std::exp(scores[j] - most) / sum;
      double slope = -mean_slope;
      for (int64_t c = 0; c < columns; ++c) {
        if (!back) o[{b, h, i, c}] += weight * v[{b, h, j, c}];
        dv[{b, h, j, c}] += weight * d_o[{b, h, i, c}];
        slope += d_o[{b, h, i, c}] * v[{b, h, j, c}];
      }
      for (int64_t d = 0; back && d < depth; ++d) {
        dq[{b, h, i, d}] += weight * slope * call.scale * k[{b, h, j, d}];
        dk[{b, h, j, d}] += weight * slope * call.scale * q[{b, h, i, d}];
      }
    }
  });
  Loaded& first = back ? dq : o;
  first[{}] = Spoil(first[{}], true, fault);
  first.Store();
  if (back) dk.Store();
  if (back) dv.Store();
  if (!back && call.statistics) logs.Store();
}

// What the libraries ask of a call, beyond what computing from it shows.
bool IsValid(const MatmulCall& call) {
  const auto seen = [](const MatmulCall::Layout& m) {
    return m.transposed ? std::pair(m.columns, m.rows) : std::pair(m.rows, m.columns);
  };
  const auto [rows, depth] = seen(call.a);
  return seen(call.b) == std::pair(depth, call.d.columns) && rows == call.d.rows &&
         !call.d.transposed && call.a.leading >= call.a.rows && call.b.leading >= call.b.rows &&
         call.d.leading >= rows && call.a.dtype == call.b.dtype &&
         (call.d.dtype == call.a.dtype || call.d.dtype == kFloat32);
}

bool IsValid(const ConvolutionCall& call) {
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const int64_t span = (call.w.sizes[2 + axis] - 1) * call.dilations[axis] + 1;
    const int64_t padded = call.x.sizes[2 + axis] + call.pad_before[axis] + call.pad_after[axis];
    return call.pad_after[axis] >= 0 &&
           call.y.sizes[2 + axis] == (padded - span) / call.strides[axis] + 1;
  });
}

bool IsValid(const AttentionCall& call) {
  return std::ranges::all_of(std::array{call.q, call.k, call.v, call.o},
                             [](const CudnnTensor& tensor) {
                               return tensor.dtype != kFloat32 && tensor.strides[3] == 1 &&
                                      std::ranges::count(tensor.strides, 0) == 0;
                             });
}

template <typename Call>
class StandInPlan final : public VendorPlan {
 public:
  explicit StandInPlan(const Call& call) : call_(call) {}

  size_t workspace_bytes() const override { return kWorkspaceBytes; }

  Status Run(Stream& stream, std::span<void* const> operands, void* workspace) const override {
    if (fault_ == "fail") return Internal("the library fails");
    const auto misaligned = [](void* address) {
      return reinterpret_cast<uintptr_t>(address) % 16 != 0;
    };
    if (std::ranges::any_of(operands, misaligned))
      return Internal("a library is given a misaligned address");
    return EnqueueStandIn(stream, [=, call = call_, fault = fault_,
                                   at = Addresses(operands.begin(), operands.end())] {
      std::fill_n(static_cast<char*>(workspace), kWorkspaceBytes, '\xff');
      Compute(call, at, fault);
      return Status();
    });
  }

 private:
  static constexpr size_t kWorkspaceBytes = 512;

  const Call call_;
  const std::string fault_ = Fault();
};

class StandInVendor final : public Vendor {
 public:
  std::string cublas_name() const override { return "cublaslt stand-in" + Fault(); }
  std::string cudnn_name() const override { return "cudnn stand-in" + Fault(); }

  Plan PlanFor(const MatmulCall& call, int rank) override { return Make(call, rank); }
  Plan PlanFor(const ConvolutionCall& call, int rank) override { return Make(call, rank); }
  Plan PlanFor(const AttentionCall& call, int rank) override { return Make(call, rank); }

 private:
  template <typename Call>
  static Plan Make(const Call& call, int rank) {
    if (!IsValid(call)) return InvalidArgument("the call is not valid");
    if (rank > 0 || Fault() == "refuse") return Unimplemented("the library has no such plan");
    return std::make_unique<StandInPlan<Call>>(call);
  }
};

}  // namespace

Vendor& StandIns() {
  static StandInVendor vendor;
  return vendor;
}

}  // namespace weir::cuda
