// A kernel as a list of launches, which is how each family describes its work.

#ifndef WEIR_OPS_CUDA_SEQUENCE_H_
#define WEIR_OPS_CUDA_SEQUENCE_H_

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// Where a launch finds some elements. Each begins at a multiple of 16 bytes.
struct Array {
  enum Home : uint8_t { kNowhere, kInput, kOutput, kScratch, kKept, kCounters, kBadIndex };

  static Array Input(const Problem& problem, int index);
  static Array Output(const Problem& problem, int index = 0);

  explicit operator bool() const { return home != kNowhere; }

  // From element `first` on, and so perhaps no longer aligned.
  Array From(int64_t first) const;

  void* In(const KernelArgs& args) const;

  Home home = kNowhere;
  DType dtype = kFloat32;
  int64_t count = 0;
  int index = 0;
  int64_t offset = 0;  // In bytes.
  ConstantPtr constant;
  std::shared_ptr<const Tensor> kept;
};

// A kernel's struct, some of whose pointers each run sets.
template <typename Params>
struct WithArrays {
  // `field` is a part of `params`.
  void Point(const auto& field, const Array& array) {
    arrays.emplace_back(reinterpret_cast<const char*>(&field) - reinterpret_cast<char*>(&params),
                        array);
  }

  Params In(const KernelArgs& args) const {
    Params filled = params;
    for (const auto& [offset, array] : arrays) {
      void* const address = array.In(args);
      std::memcpy(reinterpret_cast<char*>(&filled) + offset, static_cast<const void*>(&address),
                  sizeof(address));
    }
    return filled;
  }

  Params params = {};
  std::vector<std::pair<ptrdiff_t, Array>> arrays;
};

// The first failure of any call is what Finish returns.
class Sequence {
 public:
  using Step = std::function<Status(Stream&, const KernelArgs&)>;

  Sequence(Gpu& gpu, int num_inputs) : gpu_(gpu), read_(num_inputs) {}

  Gpu& gpu() const { return gpu_; }

  void Fail(const Status& status);

  Array Scratch(DType dtype, int64_t count);

  // An array that `make` fills from `source`. For a constant that is done now, and all who give the
  // same `form` share the result.
  Array Derive(const Array& source, std::string_view form, DType dtype, int64_t count,
               absl::FunctionRef<void(Sequence&, const Array& from, const Array& to)> make);

  // An argument is an Array, a WithArrays, or what the kernel takes. An empty grid does nothing.
  template <typename... Arguments>
  void Launch(const Program& program, const Grid& grid, const Arguments&... arguments) {
    if (grid.blocks_x == 0 || !status_.ok()) return;
    const Result<const Function*> function = gpu_.FunctionFor(program);
    if (!function.ok()) return Fail(function.status());
    (Note(arguments), ...);
    steps_.push_back([=, function = *function](Stream& stream, const KernelArgs& args) {
      return stream.Launch(*function, grid, Resolve(arguments, args)...);
    });
  }

  // Any other work on the stream.
  void Add(const std::vector<Array>& used, Step step);

  void Clear(const Array& array);

  // For a problem whose output is the bytes of an input that expires.
  void TakeOver(int input) { needs_.overwritten_input = input; }

  Result<std::unique_ptr<Kernel>> Finish() &&;

 private:
  void Note(const auto& /*plain*/) {}
  void Note(const Array& array);
  template <typename Params>
  void Note(const WithArrays<Params>& argument) {
    for (const auto& [offset, array] : argument.arrays) Note(array);
  }

  static auto Resolve(const auto& argument, const KernelArgs& args) {
    if constexpr (requires { argument.In(args); }) {
      return argument.In(args);
    } else {
      return argument;
    }
  }

  Gpu& gpu_;
  std::vector<bool> read_;
  KernelNeeds needs_;
  std::vector<Step> steps_;
  Status status_;
};

Candidate CandidateOf(std::string name, const Problem& problem, Gpu& gpu,
                      std::function<void(Sequence&)> build, Cost cost = Cost::kOwn);

// How many elements of the narrowest of these a thread should move at once, if `size` allows it, or
// else 1.
int WidthFor(int64_t size, std::initializer_list<DType> dtypes);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_SEQUENCE_H_
