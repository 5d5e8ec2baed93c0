#include "weir/bench/engine.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "weir/core/errors.h"
#include "weir/weir.h"

namespace weir::bench {
namespace {

class WeirEngine final : public Engine {
 public:
  WeirEngine(const Session& session, const Plan& plan, EngineOptions options)
      : session_(session), plan_(plan), options_(std::move(options)) {}

  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) override {
    return plan_.Run(inputs, outputs);
  }

  Result<Stream> Carry(const Tensor& x, const Tensor& y,
                       const std::vector<Tensor>& initial) override {
    WEIR_ASSIGN_OR_RETURN(
        runner_, StatefulRunner::Create(session_, {{options_.inputs[0]}, {options_.outputs[0]}}));
    return Stream{[=, this] { return runner_->SetState(initial); },
                  [x, out = y, this]() mutable { return runner_->Run({&x, 1}, {&out, 1}); }};
  }

 private:
  Session session_;
  Plan plan_;
  const EngineOptions options_;
  std::optional<StatefulRunner> runner_;
};

// Positions in the table OrtApi, which only ever grows at its end.
enum Function : uint8_t {
  kGetErrorMessage = 2,
  kCreateEnv = 3,
  kCreateSession = 7,
  kRun = 9,
  kCreateSessionOptions = 10,
  kSetIntraOpNumThreads = 24,
  kCreateRunOptions = 39,
  kCreateTensorWithDataAsOrtValue = 49,
  kCreateCpuMemoryInfo = 69,
  kReleaseValue = 96,
  kRunWithBinding = 133,
  kCreateIoBinding = 134,
  kBindInput = 136,
  kBindOutput = 137,
};

class OnnxRuntimeEngine final : public Engine {
 public:
  OnnxRuntimeEngine(void* const* table, EngineOptions options, bool io_binding)
      : table_(table), options_(std::move(options)), io_binding_(io_binding) {
    for (const std::string& name : options_.inputs) inputs_.push_back(name.c_str());
    for (const std::string& name : options_.outputs) outputs_.push_back(name.c_str());
  }

  Status Open() {
    constexpr int kLogErrors = 3, kArena = 1, kDefaultMemory = 0;
    void *environment = nullptr, *settings = nullptr;
    WEIR_RETURN_IF_ERROR(Try(kCreateEnv, kLogErrors, "bench", &environment));
    WEIR_RETURN_IF_ERROR(Try(kCreateSessionOptions, &settings));
    WEIR_RETURN_IF_ERROR(Try(kSetIntraOpNumThreads, settings, options_.threads));
    WEIR_RETURN_IF_ERROR(Try(kCreateCpuMemoryInfo, kArena, kDefaultMemory, &memory_));
    WEIR_RETURN_IF_ERROR(Try(kCreateRunOptions, &run_options_));
    return Try(kCreateSession, environment, options_.model.c_str(), settings, &session_);
  }

  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) override {
    WEIR_ASSIGN_OR_RETURN(Values values, Wrap(inputs, outputs));
    const Status status = RunOn(values);
    for (void* value : values) Invoke<void>(kReleaseValue, value);
    return status;
  }

  // Two sets of buffers take turns as the state before a step and after it.
  Result<Stream> Carry(const Tensor& x, const Tensor& y,
                       const std::vector<Tensor>& initial) override {
    for (const int turn : {0, 1}) {
      for (const Tensor& value : initial) states_[turn].push_back(value.CopyToHost());
    }
    std::array<Call, 2> calls;
    for (const int turn : {0, 1}) {
      std::vector<Tensor> inputs = states_[turn], outputs = states_[1 - turn];
      inputs.insert(inputs.begin(), x);
      outputs.insert(outputs.begin(), y);
      WEIR_ASSIGN_OR_RETURN(calls[turn], Bind(inputs, outputs));
    }
    const auto restart = [=, this] {
      for (size_t i = 0; i < initial.size(); ++i)
        std::memcpy(states_[turn_][i].mutable_data(), initial[i].data(), initial[i].num_bytes());
      return Status();
    };
    return Stream{restart, [=, this] { return calls[std::exchange(turn_, 1 - turn_)](); }};
  }

 private:
  using Values = std::vector<void*>;  // The inputs and then the outputs.

  Result<Call> Bind(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    WEIR_ASSIGN_OR_RETURN(Values values, Wrap(inputs, outputs));
    if (!io_binding_) return Call([values, this]() mutable { return RunOn(values); });
    void* binding = nullptr;
    WEIR_RETURN_IF_ERROR(Try(kCreateIoBinding, session_, &binding));
    for (size_t i = 0; i < values.size(); ++i) {
      WEIR_RETURN_IF_ERROR(i < inputs.size()
                               ? Try(kBindInput, binding, inputs_[i], values[i])
                               : Try(kBindOutput, binding, outputs_[i - inputs.size()], values[i]));
    }
    return Call([binding, this] { return Try(kRunWithBinding, session_, run_options_, binding); });
  }

  template <typename Returned, typename... Arguments>
  Returned Invoke(Function function, Arguments... arguments) const {
    return reinterpret_cast<Returned (*)(Arguments...)>(table_[function])(arguments...);
  }

  template <typename... Arguments>
  Status Try(Function function, Arguments... arguments) const {
    void* error = Invoke<void*>(function, arguments...);
    return error == nullptr ? Status() : Internal(Invoke<const char*>(kGetErrorMessage, error));
  }

  Result<Values> Wrap(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    constexpr int kOnnxFloat = 1, kOnnxInt64 = 7;
    Values values;
    for (const std::span<const Tensor> tensors : {inputs, outputs}) {
      for (const Tensor& tensor : tensors) {
        const std::span<const int64_t> sizes = tensor.shape().sizes();
        WEIR_RETURN_IF_ERROR(Try(kCreateTensorWithDataAsOrtValue, memory_, tensor.data(),
                                 tensor.num_bytes(), sizes.data(), sizes.size(),
                                 tensor.dtype() == kInt64 ? kOnnxInt64 : kOnnxFloat,
                                 &values.emplace_back()));
      }
    }
    return values;
  }

  Status RunOn(Values& values) const {
    return Try(kRun, session_, run_options_, inputs_.data(), values.data(), inputs_.size(),
               outputs_.data(), outputs_.size(), values.data() + inputs_.size());
  }

  void* const* table_;
  const EngineOptions options_;
  const bool io_binding_;
  std::vector<const char*> inputs_;
  std::vector<const char*> outputs_;
  void* memory_ = nullptr;
  void* run_options_ = nullptr;
  void* session_ = nullptr;
  std::array<std::vector<Tensor>, 2> states_;
  int turn_ = 0;
};

}  // namespace

Result<std::unique_ptr<Engine>> OpenWeir(const EngineOptions& options) {
  WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(options.model));
  const Session session(graph, {.threads = options.threads});
  WEIR_ASSIGN_OR_RETURN(const Plan plan, session.Compile({options.inputs, options.outputs}));
  return std::make_unique<WeirEngine>(session, plan, options);
}

Result<std::unique_ptr<Engine>> OpenOnnxRuntime(const EngineOptions& options,
                                                const std::string& library, bool io_binding) {
  struct ApiBase {
    void* const* (*get_api)(uint32_t version);
  };
  constexpr uint32_t kVersion = 17;
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "OrtGetApiBase");
  if (entry == nullptr) return NotFound(library, " is not ONNX Runtime's library");
  void* const* table = reinterpret_cast<const ApiBase* (*)()>(entry)()->get_api(kVersion);
  if (table == nullptr) return Unimplemented(library, " is older than version 1.", kVersion);
  auto engine = std::make_unique<OnnxRuntimeEngine>(table, options, io_binding);
  WEIR_RETURN_IF_ERROR(engine->Open());
  return engine;
}

}  // namespace weir::bench
