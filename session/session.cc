#include "weir/session/session.h"

#include "absl/container/inlined_vector.h"
#include "weir/core/errors.h"
#include "weir/session/lru_cache.h"
#include "weir/session/plan_state.h"

namespace weir {
namespace {

constexpr size_t kCachedPlans = 32;

Result<Request> RequestFor(const Runtime& runtime, const PlanSpec& spec) {
  Request request;
  for (const TensorRef& feed : spec.feeds) {
    WEIR_ASSIGN_OR_RETURN(request.feeds.emplace_back(), runtime.Resolve(feed));
  }
  for (const TensorRef& fetch : spec.fetches) {
    WEIR_ASSIGN_OR_RETURN(request.fetches.emplace_back(), runtime.Resolve(fetch));
  }
  for (const TensorRef& target : spec.targets) {
    WEIR_ASSIGN_OR_RETURN(const Value value, runtime.Resolve(target));
    request.targets.push_back(value.node);
  }
  return request;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Session::State {
  Result<std::vector<Tensor>> Run(const Session& session, const std::vector<Feed>& feeds,
                                  const TensorRefs& fetches, const TensorRefs& targets);

  std::shared_ptr<Runtime> runtime;
  LruCache<Plan> plans{kCachedPlans};
};

Session MakeSession(const Graph& graph, const SessionOptions& options, Backend backend) {
  return Session(std::make_shared<Session::State>(
      std::make_shared<Runtime>(graph, options, std::move(backend))));
}

const std::shared_ptr<Runtime>& SessionAccess::RuntimeOf(const Session& session) {
  return session.state_->runtime;
}

Result<Tensor> Session::Pinned(DType dtype, const Shape& shape) const {
  Runtime& runtime = *state_->runtime;
  const bool on_gpu =
      runtime.options().device != kCpu && dtype != kString && runtime.OpenGpu().ok();
  return Allocate(runtime.device(on_gpu ? kGpu : kCpu)->pinned_memory(), dtype, shape);
}

const VariableStore& Session::store() const { return state_->runtime->store(); }

Status Session::SetVariable(const TensorRef& variable, Tensor value) const {
  WEIR_ASSIGN_OR_RETURN(const VariableInfo info, state_->runtime->ResolveVariable(variable));
  WEIR_RETURN_IF_ERROR(value.status());
  if (value.dtype() != info.dtype || !value.shape().CompatibleWith(info.shape)) {
    return InvalidArgument("the variable '", info.name, "' is ", info.dtype, info.shape, ", not ",
                           value.dtype(), value.shape());
  }
  return store().Set(info.name, std::move(value));
}

Result<Plan> Session::Compile(const PlanSpec& spec) const {
  return Within(state_->runtime->budget(), [&]() -> Result<Plan> {
    WEIR_ASSIGN_OR_RETURN(Request request, RequestFor(*state_->runtime, spec));
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Plan::State> plan,
                          Plan::State::Compile(state_->runtime, std::move(request)));
    return Plan(std::move(plan));
  });
}

Result<std::vector<Tensor>> Session::Run(const std::vector<Feed>& feeds, const TensorRefs& fetches,
                                         const TensorRefs& targets) const {
  return UnlessOutOfMemory([&] { return state_->Run(*this, feeds, fetches, targets); });
}

Result<std::vector<Tensor>> Session::State::Run(const Session& session,
                                                const std::vector<Feed>& feeds,
                                                const TensorRefs& fetches,
                                                const TensorRefs& targets) {
  enum Role : uint8_t { kFeed, kFetch, kTarget };
  absl::InlinedVector<int32_t, 48> key;
  const auto add_to_key = [&](Role role, const TensorRef& ref) -> Status {
    WEIR_ASSIGN_OR_RETURN(const Value value, runtime->Resolve(ref));
    key.insert(key.end(), {role, value.node->id, value.index});
    return {};
  };
  absl::InlinedVector<Tensor, 4> inputs;
  for (const Feed& feed : feeds) {
    WEIR_RETURN_IF_ERROR(add_to_key(kFeed, feed.tensor));
    inputs.push_back(feed.value);
  }
  for (const TensorRef& fetch : fetches) WEIR_RETURN_IF_ERROR(add_to_key(kFetch, fetch));
  for (const TensorRef& target : targets) WEIR_RETURN_IF_ERROR(add_to_key(kTarget, target));

  const auto compile = [&] {
    PlanSpec spec{.fetches = fetches, .targets = targets};
    for (const Feed& feed : feeds) spec.feeds.push_back(feed.tensor);
    return session.Compile(spec);
  };
  const std::string_view bytes(reinterpret_cast<const char*>(key.data()),
                               key.size() * sizeof(int32_t));
  const Result<Plan> plan = plans.Get(bytes, compile);
  if (!plan.ok()) return plan.status();
  return plan->Run(inputs);
}

}  // namespace weir
