#include "weir/generate/generator.h"

#include <algorithm>
#include <array>
#include <limits>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/generate/decoder.h"
#include "weir/generate/sampler.h"
#include "weir/generate/state_layout.h"
#include "weir/generate/take_branch.h"
#include "weir/session/compile/working_graph.h"

namespace weir {
namespace {

// A merged model has a branch for a prompt, which has no past, and one for the steps after it.
constexpr std::string_view kBranchInput = "use_cache_branch";

constexpr std::string_view kEncoderPrefix = "encoder_";
constexpr std::string_view kEncoderResult = "encoder_hidden_states";

using Context = Decoder::Context;

// The branch for the prompt. It also fetches all that the later steps need.
struct Opening {
  Decoder decoder;
  Plan plan;
  std::vector<std::string> made;  // The inputs of those steps that its further fetches are for.
};

Result<Opening> OpeningOf(const Graph& model, const Decoder& later, const SessionOptions& options) {
  WEIR_ASSIGN_OR_RETURN(const Graph graph, TakeBranch(model, kBranchInput, false));
  WEIR_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Of(graph));
  PlanSpec spec = {decoder.Spec().feeds, Decoder::Choices(graph.Find("logits"))};
  std::vector<std::string> made;
  for (const Output& input : later.graph().inputs()) {
    const Output fetch = UsualFetchFor(graph, input);
    if (!fetch.ok()) continue;
    spec.fetches.push_back(fetch);
    made.push_back(input.name());
  }
  WEIR_ASSIGN_OR_RETURN(const Plan plan, Session(graph, options).Compile(spec));
  return Opening{std::move(decoder), plan, std::move(made)};
}

// The model's own graph stays as it is.
Status FetchChoices(WorkingGraph& working) {
  GraphAccess::State(working.graph)->scopes.back().replacing = working.fetches[0].node;
  for (int i = 0; const Output& choice : Decoder::Choices(working.fetches[0].output())) {
    WEIR_RETURN_IF_ERROR(choice.status());
    working.fetches[i++] = GraphAccess::ValueOf(choice);
  }
  return {};
}

std::vector<Shape> ShapesOf(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  return shapes;
}

Status CheckPrompt(std::span<const int64_t> prompt, int64_t more, int64_t capacity) {
  if (prompt.empty()) return InvalidArgument("the prompt has no token");
  const auto [least, most] = std::ranges::minmax(prompt);
  if (least < 0 || most > std::numeric_limits<int32_t>::max())
    return InvalidArgument("the prompt has the token ", least < 0 ? least : most);
  if (more <= capacity - std::ssize(prompt)) return {};
  return InvalidArgument("a prompt of ", Counted(prompt.size(), "token"), " and ", more,
                         " more would pass the capacity of ", capacity);
}

}  // namespace

struct [[gnu::visibility("hidden")]] Generator::State {
  // Makes `step` ready for one token.
  Status BindStep() {
    WEIR_ASSIGN_OR_RETURN(step, decoder.Allocate(1, context));
    return runner.Bind(ShapesOf(step));
  }

  Status Take(std::span<const int64_t> more, std::span<Tensor> inputs) {
    WEIR_RETURN_IF_ERROR(decoder.Write(more, std::ssize(tokens), inputs));
    WEIR_RETURN_IF_ERROR(runner.Run(inputs, outputs));
    tokens.insert(tokens.end(), more.begin(), more.end());
    return {};
  }

  Status Open(std::span<const int64_t> prompt, const Opening& first) {
    WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                          first.decoder.Allocate(std::ssize(prompt), context));
    WEIR_RETURN_IF_ERROR(first.decoder.Write(prompt, 0, inputs));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, first.plan.Run(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = results[i].CopyToHost();
    Context made;
    for (size_t i = 0; i < first.made.size(); ++i)
      made[first.made[i]] = results[outputs.size() + i];
    std::vector<Tensor> values;
    for (const std::string& name : runner.state_names()) {
      const auto entry = made.extract(name);
      values.push_back(entry ? entry.mapped()
                             : first.decoder.SoFar(name, inputs).value_or(Tensor()));
    }
    WEIR_RETURN_IF_ERROR(runner.SetState(values));
    for (auto& [name, tensor] : made) context[name] = std::move(tensor);
    tokens.assign(prompt.begin(), prompt.end());
    return {};
  }

  // Leaves the logits that follow the prompt in `outputs`.
  Status Read(std::span<const int64_t> prompt) {
    if (opening) return Open(prompt, *opening);
    // The last token is run again for its logits.
    const auto common = std::ranges::mismatch(tokens, prompt.first(prompt.size() - 1)).in1;
    if (common != tokens.end()) {
      const bool went_back = runner.Truncate(common - tokens.begin()).ok();
      if (!went_back) WEIR_RETURN_IF_ERROR(runner.Reset());
      tokens.erase(went_back ? common : tokens.begin(), tokens.end());
    }
    while (tokens.size() < prompt.size()) {
      const int64_t count =
          std::min(std::ssize(prompt) - std::ssize(tokens), decoder.most_tokens());
      WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, decoder.Allocate(count, context));
      WEIR_RETURN_IF_ERROR(Take(prompt.subspan(tokens.size(), count), inputs));
    }
    for (Tensor& output : outputs) {
      if (output.device() != kCpu || !output.writable()) output = output.CopyToHost();
    }
    return {};
  }

  Result<std::vector<int64_t>> Generate(std::span<const int64_t> prompt,
                                        const GenerateOptions& wanted) {
    WEIR_RETURN_IF_ERROR(Sampler::Check(wanted));
    WEIR_RETURN_IF_ERROR(CheckPrompt(prompt, wanted.max_tokens, options.capacity));
    std::vector<int64_t> made;
    if (wanted.max_tokens == 0) return made;
    made.reserve(wanted.max_tokens);
    tokens.reserve(prompt.size() + wanted.max_tokens);
    WEIR_RETURN_IF_ERROR(Read(prompt));
    for (const Tensor& output : outputs) WEIR_RETURN_IF_ERROR(output.status());
    WEIR_RETURN_IF_ERROR(BindStep());
    const std::span logits(static_cast<const float*>(outputs[0].data()), outputs[0].num_elements());
    Sampler sampler(wanted, std::ssize(logits), prompt);
    for (;;) {
      WEIR_ASSIGN_OR_RETURN(
          const int64_t token,
          sampler.Choose(logits, *static_cast<const int64_t*>(outputs[1].data())));
      made.push_back(token);
      const bool goes_on = !wanted.on_token || wanted.on_token(token);
      if (!goes_on || std::ssize(made) == wanted.max_tokens ||
          std::ranges::count(wanted.stop_tokens, token) != 0)
        return made;
      WEIR_RETURN_IF_ERROR(Take({&token, 1}, step));
    }
  }

  // The encoder's result, and each of its inputs under the name that the decoder has for it.
  Result<Context> Encode(const Graph& graph, const Session& session, Context& inputs) const {
    std::vector<Feed> feeds;
    Context encoded;
    for (const Output& input : graph.inputs()) {
      const auto entry = inputs.extract(input.name());
      if (!entry) continue;
      feeds.push_back({input, entry.mapped()});
      encoded[absl::StrCat(kEncoderPrefix, input.name())] = entry.mapped().CopyToHost();
    }
    if (graph.outputs().empty()) return InvalidArgument("the encoder has no output");
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          session.Run(feeds, {graph.outputs()[0]}));
    encoded[std::string(kEncoderResult)] = results[0];
    return encoded;
  }

  Status SetContext(Context inputs) {
    Context fresh;
    if (options.encoder && encoder) {
      WEIR_ASSIGN_OR_RETURN(fresh, Encode(*options.encoder, *encoder, inputs));
    }
    const std::vector<std::string> names = (opening ? opening->decoder : decoder).ContextNames();
    for (const auto& [name, tensor] : inputs) {
      if (std::ranges::count(names, name) == 0)
        return InvalidArgument("the model has no input '", name,
                               "' that the generator does not feed itself");
      WEIR_RETURN_IF_ERROR(
          fresh.insert_or_assign(name, tensor.CopyToHost()).first->second.status());
    }
    WEIR_RETURN_IF_ERROR(runner.Reset());
    tokens.clear();
    context = std::move(fresh);
    return {};
  }

  const GeneratorOptions options;
  const Decoder decoder;
  StatefulRunner runner;
  std::optional<Opening> opening;
  std::optional<Session> encoder;
  Context context;
  std::vector<int64_t> tokens;  // Those that the runner has taken.
  std::vector<Tensor> step;
  std::array<Tensor, 2> outputs;
};

Result<Generator> Generator::Create(const Graph& model, const GeneratorOptions& options) {
  return UnlessOutOfMemory([&]() -> Result<Generator> {
    const bool merged = HasNode(model, kBranchInput);
    WEIR_ASSIGN_OR_RETURN(const Graph graph,
                          merged ? TakeBranch(model, kBranchInput, true) : Result<Graph>(model));
    WEIR_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Of(graph));
    WEIR_ASSIGN_OR_RETURN(StatefulRunner runner,
                          StatefulRunner::Create(Session(graph, options.session), decoder.Spec(),
                                                 decoder.State(options), FetchChoices));
    auto state = std::make_unique<State>(options, std::move(decoder), std::move(runner));
    if (merged) {
      WEIR_ASSIGN_OR_RETURN(state->opening, OpeningOf(model, state->decoder, options.session));
    }
    if (options.encoder) state->encoder.emplace(*options.encoder, options.session);
    // That packs the weights, for which the first prompt would otherwise wait.
    if (state->decoder.ContextNames().empty()) WEIR_RETURN_IF_ERROR(state->BindStep());
    return Generator(std::move(state));
  });
}

Generator::Generator(std::unique_ptr<State> state) : state_(std::move(state)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Status Generator::SetContext(const std::map<std::string, Tensor>& inputs) {
  return UnlessOutOfMemory([&] { return state_->SetContext(inputs); });
}

Result<std::string> Generator::Describe() const {
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> step,
                        state_->decoder.Allocate(1, state_->context));
  return state_->runner.Describe(ShapesOf(step));
}

Result<std::vector<int64_t>> Generator::Generate(std::span<const int64_t> prompt,
                                                 const GenerateOptions& options) {
  return UnlessOutOfMemory([&] { return state_->Generate(prompt, options); });
}

}  // namespace weir
