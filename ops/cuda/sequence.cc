#include "weir/ops/cuda/sequence.h"

#include <algorithm>

#include "weir/core/errors.h"

namespace weir::cuda {

Array Array::Input(const Problem& problem, int index) {
  const Operand& operand = problem.input(index);
  return {kInput, operand.dtype, operand.shape.num_elements(), index, 0, operand.constant};
}

Array Array::Output(const Problem& problem, int index) {
  const Operand& operand = problem.output(index);
  return {kOutput, operand.dtype, operand.shape.num_elements(), index};
}

Array Array::From(int64_t first) const {
  Array rest = *this;
  rest.offset += first * static_cast<int64_t>(SizeOf(dtype));
  rest.count -= first;
  return rest;
}

void* Array::In(const KernelArgs& args) const {
  const auto at = [&](const void* start) {
    return static_cast<char*>(const_cast<void*>(start)) + offset;
  };
  // clang-format off
  switch (home) {
    case kInput:    return at(args.inputs[index]);
    case kOutput:   return at(args.outputs[index]);
    case kScratch:  return at(args.scratch);
    case kKept:     return at(kept->data());
    case kCounters: return StreamOf(args).counters();
    case kBadIndex: return StreamOf(args).bad_index();
    case kNowhere:  break;
  }
  // clang-format on
  return nullptr;
}

void Sequence::Fail(const Status& status) {
  if (status_.ok()) status_ = status;
}

Array Sequence::Scratch(DType dtype, int64_t count) {
  constexpr size_t kAlignment = 256;  // What NVIDIA's libraries ask of a workspace.
  if (count == 0) return {.dtype = dtype};
  if (count < 0 || (count > kMaxElements && dtype != kUInt8)) {
    Fail(TooLarge("a value within the op"));
    count = 1;
  }
  const size_t offset = CeilDiv(needs_.scratch_bytes, kAlignment) * kAlignment;
  needs_.scratch_bytes = offset + count * SizeOf(dtype);
  return {Array::kScratch, dtype, count, 0, static_cast<int64_t>(offset)};
}

Array Sequence::Derive(const Array& source, std::string_view form, DType dtype, int64_t count,
                       absl::FunctionRef<void(Sequence&, const Array&, const Array&)> make) {
  if (source.constant == nullptr || count == 0) {
    Array derived = Scratch(dtype, count);
    make(*this, source, derived);
    return derived;
  }
  const std::shared_ptr<Driver>& driver = gpu_.driver();
  const auto run = [&](const Tensor& /*value*/) -> Result<Tensor> {
    Array from = source;
    from.home = Array::kKept;
    from.constant = nullptr;
    WEIR_ASSIGN_OR_RETURN(from.kept, Resident({source.dtype, {}, source.constant}, driver));
    Sequence once(gpu_, 0);
    make(once, from, {Array::kOutput, dtype, count});
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, std::move(once).Finish());
    const auto scratch_bytes = static_cast<int64_t>(kernel->needs().scratch_bytes);
    WEIR_ASSIGN_OR_RETURN(Tensor scratch, Allocate(driver, kUInt8, {scratch_bytes}));
    WEIR_ASSIGN_OR_RETURN(Tensor derived, Allocate(driver, dtype, {count}));
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, driver->NewStream());
    void* const output = derived.mutable_data();
    const Status started =
        kernel->Run({nullptr, &output, scratch.mutable_data(), nullptr, stream.get()});
    WEIR_RETURN_IF_ERROR(stream->Wait());
    WEIR_RETURN_IF_ERROR(started);
    return derived;
  };
  const Result<std::shared_ptr<const Tensor>> kept = source.constant->Derived(
      absl::StrCat(form, " of ", source.dtype, " as ", dtype, " in ", absl::Hex(driver.get())),
      run);
  Fail(kept.status());
  return {
      .home = Array::kKept, .dtype = dtype, .count = count, .kept = kept.ok() ? *kept : nullptr};
}

void Sequence::Add(const std::vector<Array>& used, Step step) {
  for (const Array& array : used) Note(array);
  steps_.push_back(std::move(step));
}

void Sequence::Clear(const Array& array) {
  if (array.count == 0) return;
  Add({}, [array](Stream& stream, const KernelArgs& args) {
    return stream.Fill(array.In(args), 0, array.count * SizeOf(array.dtype));
  });
}

void Sequence::Note(const Array& array) {
  if (array.home == Array::kInput) read_[array.index] = true;
}

Result<std::unique_ptr<Kernel>> Sequence::Finish() && {
  WEIR_RETURN_IF_ERROR(status_);
  for (int i = 0; i < std::ssize(read_); ++i) {
    if (!read_[i] && needs_.overwritten_input != i) needs_.unread_inputs.push_back(i);
  }
  return MakeKernel(std::move(needs_),
                    [steps = std::move(steps_)](Stream& stream, const KernelArgs& args) {
                      for (const Step& step : steps) WEIR_RETURN_IF_ERROR(step(stream, args));
                      return Status();
                    });
}

Candidate CandidateOf(std::string name, const Problem& problem, Gpu& gpu,
                      std::function<void(Sequence&)> build, Cost cost) {
  const auto prepare = [&gpu, inputs = problem.num_inputs, build = std::move(build)] {
    Sequence sequence(gpu, inputs);
    build(sequence);
    return std::move(sequence).Finish();
  };
  return {std::move(name), prepare, nullptr, cost};
}

int WidthFor(int64_t size, std::initializer_list<DType> dtypes) {
  const bool narrow = std::ranges::any_of(dtypes, [](DType dtype) { return SizeOf(dtype) < 4; });
  return narrow && size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 1;
}

}  // namespace weir::cuda
