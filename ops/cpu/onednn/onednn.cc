#include "weir/ops/cpu/onednn/onednn.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "oneapi/dnnl/dnnl_threadpool.hpp"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/intrinsics/processor.h"
#include "weir/core/memory.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {
namespace {

// A few microseconds of multiply-adds, which is what it costs to share work out.
constexpr double kWorkPerThread = 50e3;

// oneDNN does not say what a primitive takes. This is about the mean for convolutions and products,
// and most of it is generated code.
constexpr size_t kPrimitiveBytes = 256 << 10;

// oneDNN's own cache is the process's, so no session's budget sees it. This many are enough for the
// layers that a network repeats to share their code.
constexpr int kSharedPrimitives = 16;

// Sets `raised` if this thread does an invalid floating-point operation while the watch lives.
class InvalidWatch {
 public:
  explicit InvalidWatch(std::atomic<bool>& raised) : raised_(raised) {
    if (before_) processor::SetInvalid(false);
  }
  ~InvalidWatch() {
    const bool now = processor::Invalid();
    if (now) raised_.store(true, std::memory_order_relaxed);
    if (now != before_) processor::SetInvalid(before_);
  }

 private:
  std::atomic<bool>& raised_;
  const bool before_ = processor::Invalid();
};

class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  PoolAdapter(ThreadPool& pool, int threads) : pool_(pool), threads_(threads) {}

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return ThreadPool::InTask(); }
  uint64_t get_flags() const override {
    return 0;
  }  // parallel_for returns when its tasks are done.
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    pool_.ParallelFor(count, [&](int i) {
      const InvalidWatch watch(invalid);
      task(i, count);
    });
  }

  std::atomic<bool> invalid = false;

 private:
  ThreadPool& pool_;
  int threads_;
};

template <typename Body>
auto Catching(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    const bool exhausted = error.status == dnnl_out_of_memory;
    return Error(exhausted ? StatusCode::kResourceExhausted : StatusCode::kInternal,
                 "oneDNN: ", error.what());
  }
}

dnnl::primitive_attr UserScratchpad() {
  dnnl::primitive_attr attributes;
  // Otherwise a primitive could not run on two threads at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void AppendActivation(const Epilogue& epilogue, dnnl::post_ops& steps) {
  using enum dnnl::algorithm;
  // clang-format off
  switch (epilogue.activation) {
    case Activation::kNone:      return;
    case Activation::kRelu:      return steps.append_eltwise(eltwise_relu, 0, 0);
    case Activation::kRelu6:     return steps.append_eltwise(eltwise_clip, 0, 6);
    case Activation::kLeakyRelu: return steps.append_eltwise(eltwise_relu, epilogue.alpha, 0);
    case Activation::kElu:       return steps.append_eltwise(eltwise_elu, 1, 0);
    case Activation::kSigmoid:   return steps.append_eltwise(eltwise_logistic, 0, 0);
    case Activation::kTanh:      return steps.append_eltwise(eltwise_tanh, 0, 0);
    case Activation::kSwish:     return steps.append_eltwise(eltwise_swish, 1, 0);
    case Activation::kGelu:      return steps.append_eltwise(eltwise_gelu_erf, 0, 0);
    case Activation::kGeluTanh:  return steps.append_eltwise(eltwise_gelu_tanh, 0, 0);
    case Activation::kSaturate:  return steps.append_eltwise(eltwise_clip, 0, 1);
    case Activation::kHardSwish: return steps.append_eltwise(eltwise_hardswish, 1 / 6.F, 0.5F);
  }
  // clang-format on
}

}  // namespace

// oneDNN's handles for one run at a time. Each run only points them at its own addresses.
class OnednnKernel::State final : public KernelState {
 public:
  explicit State(const OnednnKernel& kernel)
      : adapter(kernel.pool_, kernel.threads_),
        stream(dnnl::threadpool_interop::make_stream(engine(), &adapter)) {
    for (const Call& call : kernel.calls_) {
      for (const Argument& argument : call.arguments) {
        memories.emplace_back(argument.layout, engine(), nullptr);
        arguments.push_back({argument.name, memories.back().get()});
      }
    }
  }

  PoolAdapter adapter;
  dnnl::stream stream;
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

OnednnKernel::OnednnKernel(ThreadPool& pool, double work)
    : pool_(pool),
      threads_(static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, pool.threads()))) {}

const dnnl::engine& OnednnKernel::engine() {
  static const auto* const cpu = [] {
    dnnl::set_primitive_cache_capacity(kSharedPrimitives);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *cpu;
}

Status OnednnKernel::Build(absl::FunctionRef<Status()> setup) {
  const NoFork no_fork;  // oneDNN's cache has a lock.
  // Only to see that there is room: oneDNN crashes if it finds none for its code.
  WEIR_RETURN_IF_ERROR(Charge::For(kPrimitiveBytes).status());
  // A primitive is specialised to this number, which oneDNN keeps for each calling thread.
  dnnl_threadpool_interop_set_max_concurrency(threads_);
  return Catching(setup);
}

dnnl::primitive_attr OnednnKernel::Attributes(const Problem& problem, const Epilogue& epilogue,
                                              const dnnl::memory::desc& result) {
  dnnl::post_ops steps;
  // A step with an activation may have to run again, for which it needs its residual.
  if (epilogue.residual && epilogue.activation == Activation::kNone &&
      std::ranges::count(problem.expiring, *epilogue.residual) != 0) {
    needs_.overwritten_input = epilogue.residual;
    steps.append_sum();
  } else if (epilogue.residual) {
    steps.append_binary(dnnl::algorithm::binary_add, result);
    BindInput(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, result, *epilogue.residual);
  }
  AppendActivation(epilogue, steps);
  dnnl::primitive_attr attributes = UserScratchpad();
  attributes.set_post_ops(steps);
  return attributes;
}

void OnednnKernel::BindInput(int argument, const dnnl::memory::desc& layout, int input) {
  arguments_.push_back({argument, layout, Argument::Source::kInput, static_cast<size_t>(input)});
}

void OnednnKernel::BindSource(const dnnl::memory::desc& given, const dnnl::memory::desc& wanted) {
  BindConverted(DNNL_ARG_SRC, 0, given, wanted);
}

void OnednnKernel::BindConverted(int argument, int input, const dnnl::memory::desc& given,
                                 const dnnl::memory::desc& wanted) {
  if (wanted == given) return BindInput(argument, given, input);
  const Argument converted = InScratch(argument, wanted);
  AddReorder({argument, given, Argument::Source::kInput, static_cast<size_t>(input)}, converted);
  arguments_.push_back(converted);
}

Status OnednnKernel::BindWeights(const Problem& problem, int input, const dnnl::memory::desc& given,
                                 const dnnl::memory::desc& wanted) {
  const ConstantPtr& constant = problem.input(input).constant;
  if (constant == nullptr || wanted == given) {
    BindConverted(DNNL_ARG_WEIGHTS, input, given, wanted);
    return {};
  }

  std::string key = absl::StrCat("onednn ", static_cast<int>(wanted.get_data_type()));
  for (const dnnl::memory::desc* layout : {&given, &wanted}) {
    for (const dnnl::memory::dims& part : {layout->get_padded_dims(), layout->get_strides(),
                                           layout->get_inner_blks(), layout->get_inner_idxs()}) {
      absl::StrAppend(&key, "/", absl::StrJoin(part, ","));
    }
  }
  const auto pack = [&](const Tensor& value) -> Result<Tensor> {
    const Shape bytes{static_cast<int64_t>(wanted.get_size())};
    WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kUInt8, bytes));
    dnnl::memory from(given, engine(), const_cast<void*>(value.data()));
    dnnl::memory to(wanted, engine(), packed.mutable_data());
    PoolAdapter adapter(pool_, threads_);
    dnnl::reorder(from, to).execute(dnnl::threadpool_interop::make_stream(engine(), &adapter), from,
                                    to);
    return packed;
  };
  WEIR_ASSIGN_OR_RETURN(packed_, constant->Derived(key, pack));
  // Loading the constant may have folded it with primitives for another number of threads.
  dnnl_threadpool_interop_set_max_concurrency(threads_);
  arguments_.push_back({DNNL_ARG_WEIGHTS, wanted, Argument::Source::kPacked});
  needs_.unread_inputs.push_back(input);
  return {};
}

Status OnednnKernel::Finish(const dnnl::primitive_desc& descriptor, int output_argument,
                            const dnnl::memory::desc& layout) {
  const std::string_view implementation = descriptor.impl_info_str();
  if (absl::StrContains(implementation, "ref")) {
    return Unimplemented("oneDNN has only ", implementation);
  }
  const dnnl::memory::desc chosen = descriptor.query_md(dnnl::query::exec_arg_md, output_argument);
  const bool direct = layout.is_zero() || layout == chosen;
  const Argument written = direct ? Argument{output_argument, chosen, Argument::Source::kOutput}
                                  : InScratch(output_argument, chosen);
  arguments_.push_back(written);
  AddCall(descriptor, std::move(arguments_));
  needs_.hidden_bytes = kPrimitiveBytes;
  if (!direct) AddReorder(written, {output_argument, layout, Argument::Source::kOutput});
  return {};
}

OnednnKernel::Argument OnednnKernel::InScratch(int name, const dnnl::memory::desc& layout) {
  const size_t alignment = HostMemory()->alignment();
  const size_t offset = needs_.scratch_bytes;
  needs_.scratch_bytes += (layout.get_size() + alignment - 1) / alignment * alignment;
  return {name, layout, Argument::Source::kScratch, offset};
}

void OnednnKernel::AddCall(const dnnl::primitive_desc_base& descriptor,
                           std::vector<Argument> arguments) {
  const dnnl::memory::desc scratchpad = descriptor.scratchpad_desc();
  if (scratchpad.get_size() != 0) arguments.push_back(InScratch(DNNL_ARG_SCRATCHPAD, scratchpad));
  calls_.push_back({dnnl::primitive(descriptor.get()), std::move(arguments)});
}

void OnednnKernel::AddReorder(Argument from, Argument to) {
  from.name = DNNL_ARG_FROM;
  to.name = DNNL_ARG_TO;
  AddCall(
      dnnl::reorder::primitive_desc(engine(), from.layout, engine(), to.layout, UserScratchpad()),
      {from, to});
}

Result<std::unique_ptr<KernelState>> OnednnKernel::NewState() const {
  return Catching(
      [&]() -> Result<std::unique_ptr<KernelState>> { return std::make_unique<State>(*this); });
}

void* OnednnKernel::AddressOf(const Argument& argument, const KernelArgs& args) const {
  using enum Argument::Source;
  if (argument.source == kInput) return const_cast<void*>(args.inputs[argument.position]);
  if (argument.source == kScratch) return static_cast<std::byte*>(args.scratch) + argument.position;
  return argument.source == kOutput ? args.outputs[0] : const_cast<void*>(packed_->data());
}

Status OnednnKernel::Run(const KernelArgs& args) const {
  State& state = *static_cast<State*>(args.state);
  state.adapter.invalid.store(false, std::memory_order_relaxed);
  const InvalidWatch watch(state.adapter.invalid);
  const dnnl_exec_arg_t* arguments = state.arguments.data();
  for (const Call& call : calls_) {
    const int count = static_cast<int>(call.arguments.size());
    for (int i = 0; i < count; ++i) {
      dnnl_memory_set_data_handle(arguments[i].memory, AddressOf(call.arguments[i], args));
    }
    const dnnl_status_t status =
        dnnl_primitive_execute(call.primitive.get(), state.stream.get(), count, arguments);
    if (status != dnnl_success) return Internal("oneDNN: ", dnnl_status2str(status));
    arguments += count;
  }
  return {};
}

bool OnednnKernel::MetInvalid(const KernelArgs& args) {
  return static_cast<const State*>(args.state)->adapter.invalid.load(std::memory_order_relaxed);
}

bool Has(dnnl::cpu_isa instructions) {
  const auto wanted = static_cast<unsigned>(instructions);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

bool SuitsOnednn(const Problem& problem) {
  // Its kernels keep sizes in an int, and it leaves the output unwritten if a sum has no terms.
  const auto fits = [](int64_t size) {
    return 0 < size && size <= std::numeric_limits<int>::max();
  };
  return problem.output(0).dtype == kFloat32 &&
         std::ranges::all_of(problem.operands, [&](const Operand& operand) {
           return operand.shape.rank() <= DNNL_MAX_NDIMS &&
                  std::ranges::all_of(operand.shape, fits);
         });
}

dnnl::memory::desc Float32Layout(const dnnl::memory::dims& sizes, dnnl::memory::format_tag format) {
  return {sizes, dnnl::memory::data_type::f32, format};
}

OnednnWindow::OnednnWindow(const Problem& problem) {
  using Format = dnnl::memory::format_tag;
  const WindowGeometry geometry = GeometryOf(problem);
  const bool volume = problem.params<Window>().num_axes() == 3;
  const int64_t groups = geometry.groups;
  dnnl::memory::dims in = {geometry.batch, geometry.in_channels};
  dnnl::memory::dims out = {geometry.batch, geometry.out_channels};
  dnnl::memory::dims taps = {geometry.out_channels / groups, geometry.in_channels / groups};
  if (groups > 1) taps.insert(taps.begin(), groups);
  const Sweep axes[] = {geometry.depth, geometry.height, geometry.width};
  for (const Sweep& axis : std::span(axes).subspan(volume ? 0 : 1)) {
    in.push_back(axis.input);
    out.push_back(axis.output);
    taps.push_back(axis.size);
    sizes.push_back(axis.size);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation - 1);  // oneDNN counts the gaps.
    pad_before.push_back(axis.pad_before);
    pad_after.push_back(axis.pad_after);
  }
  input = Float32Layout(in, volume ? Format::ndhwc : Format::nhwc);
  output = Float32Layout(out, volume ? Format::ndhwc : Format::nhwc);
  filter = Float32Layout(taps, volume ? (groups > 1 ? Format::dhwigo : Format::dhwio)
                                      : (groups > 1 ? Format::hwigo : Format::hwio));
}

}  // namespace weir::cpu
