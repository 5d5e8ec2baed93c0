#include "weir/generate/decoder.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "weir/core/errors.h"
#include "weir/generate/state_layout.h"
#include "weir/graph/names.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// More rows would gain nothing in the products, and their values would leave the cache.
constexpr int64_t kPromptPiece = 256;

bool IsOneOf(const Output& input, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, input.name()) != 0;
}

// A decoder's step gives back the encoder's keys as they came, or a constant in their place.
bool IsLeftAlone(const Output& fetch, const Output& feed) {
  const Value value = Unnamed(GraphAccess::ValueOf(fetch));
  return value.constant() != nullptr || value == GraphAccess::ValueOf(feed);
}

template <typename Element>
Status Fill(Tensor& tensor, const Element& element) {
  return VisitDType<kNumbersAndBool>(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    using Wide = std::conditional_t<std::integral<T>, int64_t, float>;
    for (int64_t i = 0; i < tensor.num_elements(); ++i)
      static_cast<T*>(tensor.mutable_data())[i] = static_cast<T>(static_cast<Wide>(element(i)));
  });
}

}  // namespace

Result<Decoder> Decoder::Of(const Graph& graph) {
  Decoder decoder(graph);
  for (const Output& input : graph.inputs()) {
    const Output fetch = UsualFetchFor(graph, input);
    if (IsOneOf(input, {"input_ids", "decoder_input_ids"})) {
      decoder.feeds_.insert(decoder.feeds_.begin(), {input, Role::kTokens});
    } else if (IsOneOf(input, {"attention_mask", "decoder_attention_mask"})) {
      decoder.feeds_.push_back({input, Role::kMask});
    } else if (IsOneOf(input, {"position_ids", "cache_position"})) {
      decoder.feeds_.push_back({input, Role::kPositions});
    } else if (fetch.ok() && !IsLeftAlone(fetch, input)) {
      decoder.carried_.push_back({fetch, input});
    } else {
      decoder.feeds_.push_back({input, Role::kContext});
    }
  }
  const Output logits = graph.Find("logits");
  if (decoder.feeds_.empty() || decoder.feeds_[0].role != Role::kTokens || !logits.ok())
    return InvalidArgument(
        "a model that generates needs an input 'input_ids' and an output 'logits'");
  const Output& ids = decoder.feeds_[0].input;
  if (!kIndices.contains(ids.dtype()) || ids.shape().rank() != 2)
    return InvalidArgument("'", ids.name(), "' is ", ids.dtype(), ids.shape(),
                           " but must be integers for a batch and its positions");
  decoder.most_tokens_ = ids.shape()[1] == 1        ? 1
                         : decoder.carried_.empty() ? std::numeric_limits<int64_t>::max()
                                                    : kPromptPiece;
  decoder.logits_ = logits;
  return decoder;
}

std::array<Output, 2> Decoder::Choices(const Output& logits) {
  const Output last = logits.shape().rank() == 2 ? logits
                                                 : StridedSlice(logits, {0, -1}, {0, 0}, {1, 1},
                                                                {.begin_mask = 1, .end_mask = 3});
  const Output row = Reshape(Cast(last, kFloat32), {-1});
  return {row, ArgMax(row, 0)};
}

PlanSpec Decoder::Spec() const {
  PlanSpec spec = {.fetches = {logits_, logits_}};
  for (const Feed& feed : feeds_) spec.feeds.push_back(feed.input);
  return spec;
}

// A model with no state is given the whole sequence each time.
StateOptions Decoder::State(const GeneratorOptions& options) const {
  std::vector<TensorRef> accumulated;
  for (const auto& [input, role] : feeds_) {
    if (role == Role::kMask || (carried_.empty() && role != Role::kContext))
      accumulated.emplace_back(input);
  }
  return {.carried = carried_,
          .accumulated = accumulated,
          .capacity = options.capacity,
          .float16_cache = options.float16_cache};
}

std::vector<std::string> Decoder::ContextNames() const {
  std::vector<std::string> names;
  for (const auto& [input, role] : feeds_) {
    if (role == Role::kContext) names.push_back(input.name());
  }
  return names;
}

Result<std::vector<Tensor>> Decoder::Allocate(int64_t tokens, const Context& context) const {
  std::vector<Tensor> inputs;
  for (const auto& [input, role] : feeds_) {
    if (role != Role::kContext) {
      inputs.push_back(Tensor::Uninitialized(
          input.dtype(), input.shape().rank() == 1 ? Shape{tokens} : Shape{1, tokens}));
      WEIR_RETURN_IF_ERROR(inputs.back().status());
    } else if (const auto given = context.find(input.name()); given != context.end()) {
      inputs.push_back(given->second);
    } else {
      return Error(StatusCode::kFailedPrecondition, "the model's input '", input.name(),
                   "' has been given no value");
    }
  }
  return inputs;
}

Status Decoder::Write(std::span<const int64_t> tokens, int64_t position,
                      std::span<Tensor> inputs) const {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const Role role = feeds_[i].role;
    if (role == Role::kContext) continue;
    WEIR_RETURN_IF_ERROR(Fill(inputs[i], [&](int64_t j) {
      return role == Role::kTokens ? tokens[j] : role == Role::kMask ? 1 : position + j;
    }));
  }
  return {};
}

std::optional<Tensor> Decoder::SoFar(const std::string& name,
                                     std::span<const Tensor> inputs) const {
  const auto found =
      std::ranges::find(feeds_, name, [](const Feed& feed) { return feed.input.name(); });
  return found == feeds_.end() ? std::nullopt : std::optional(inputs[found - feeds_.begin()]);
}

}  // namespace weir
