#include "weir/generate/state_layout.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/ops/geometry/axes.h"

namespace weir {
namespace {

// Each replaces a part of an input's name, to give that of its output.
constexpr std::pair<std::string_view, std::string_view> kUsualNames[] = {
    {"past_key_values", "present"},
    {"past", "present"},
    {"_in", "_out"},
    {"in_", "out_"},
    {"initial_", "Y_"},
    {"0", "n"}};
constexpr std::string_view kUsualPrefixes[] = {"new_", "next_"};
constexpr std::string_view kUsualSuffixes[] = {"n", "N", "_out", "_next"};

std::string SizeName(Value feed, int axis) {
  const auto names =
      AttrReader(feed.node->attrs).Optional<std::vector<std::string>>(kSizeNamesHint, {});
  return feed.index == 0 && axis < std::ssize(names) ? names[axis] : "";
}

class LayoutMaker {
 public:
  LayoutMaker(const Graph& graph, const StateOptions& options) : graph_(graph), options_(options) {
    layout_.capacity = options.capacity;
  }

  Result<StateLayout> Make(const PlanSpec& spec) && {
    if (std::min(options_.capacity, options_.batch) < 1)
      return InvalidArgument("the capacity is ", options_.capacity, " and the batch ",
                             options_.batch, ", but both must be above 0");
    Request& request = layout_.request;
    for (const TensorRef& feed : spec.feeds) {
      WEIR_ASSIGN_OR_RETURN(const Value value, Resolve(feed));
      request.feeds.push_back(value);
      layout_.feed_shapes.push_back(value.shape());
    }
    for (const TensorRef& fetch : spec.fetches) {
      WEIR_ASSIGN_OR_RETURN(request.fetches.emplace_back(), Resolve(fetch));
    }
    for (const TensorRef& target : spec.targets) {
      WEIR_ASSIGN_OR_RETURN(const Value value, Resolve(target));
      request.targets.push_back(value.node);
    }
    layout_.num_fetches = request.fetches.size();
    for (const Carry& carry : options_.carried ? *options_.carried : UsualCarries())
      WEIR_RETURN_IF_ERROR(AddCarried(carry));
    for (const TensorRef& feed : options_.accumulated ? *options_.accumulated : UsualAccumulated())
      WEIR_RETURN_IF_ERROR(AddAccumulated(feed));
    if (layout_.kept.empty())
      return InvalidArgument(
          "there is no state to carry. Pair fetches with feeds in StateOptions::carried.");
    FillInBatch();
    FindSteps();
    return std::move(layout_);
  }

 private:
  std::span<const Value> users_feeds() const {
    return std::span(layout_.request.feeds).first(layout_.feed_shapes.size());
  }

  Result<Value> Resolve(const TensorRef& ref) const {
    const Output output = ref.In(graph_);
    WEIR_RETURN_IF_ERROR(output.status());
    return GraphAccess::ValueOf(output);
  }

  std::vector<Carry> UsualCarries() const {
    std::vector<Carry> carries;
    for (const Output& input : graph_.inputs()) {
      if (std::ranges::count(users_feeds(), GraphAccess::ValueOf(input)) != 0) continue;
      if (const Output fetch = UsualFetchFor(graph_, input); fetch.ok())
        carries.push_back({fetch, input});
    }
    return carries;
  }

  std::vector<TensorRef> UsualAccumulated() const {
    const auto mask = std::ranges::find(users_feeds(), "attention_mask", &Value::name);
    return mask == users_feeds().end() ? std::vector<TensorRef>()
                                       : std::vector<TensorRef>{mask->output()};
  }

  // Without a name to go by, only a first axis is taken for the batch.
  bool IsBatch(Value feed, int axis) const {
    const std::string name = SizeName(feed, axis);
    if (name.empty()) return axis == 0;
    const auto has_it = [&](Value other) {
      for (int i = 0; i < other.shape().rank(); ++i) {
        if (SizeName(other, i) == name) return true;
      }
      return false;
    };
    return absl::StrContains(absl::AsciiStrToLower(name), "batch") ||
           std::ranges::any_of(users_feeds(), has_it);
  }

  Status AddKept(Value feed, int axis, int accumulated) {
    StateLayout::Kept kept = {feed.name(),  feed.dtype(), feed.dtype(),
                              feed.shape(), axis,         accumulated};
    if (!kept.shape.has_rank() || !kNumbersAndBool.contains(kept.dtype))
      return InvalidArgument("the state '", kept.name, "' is ", kept.dtype, kept.shape,
                             " but must be numbers of a known rank");
    bool has_batch = false;
    for (int i = 0; i < kept.shape.rank(); ++i) {
      if (kept.shape[i] != kAny) continue;
      const bool is_batch = i != axis && !has_batch && IsBatch(feed, i);
      if (!is_batch && axis >= 0 && i != axis)
        return InvalidArgument("axis ", i, " of the state '", kept.name,
                               "' must have a known size");
      if (is_batch) batch_names_.insert(SizeName(feed, i));
      has_batch |= is_batch;
      kept.shape.set(i, is_batch ? options_.batch : 0);
    }
    if (options_.float16_cache && kept.grows() && accumulated < 0 && kept.dtype == kFloat32)
      kept.stored_as = kFloat16;
    layout_.kept.push_back(std::move(kept));
    return {};
  }

  Status AddCarried(const Carry& carry) {
    WEIR_ASSIGN_OR_RETURN(const Value feed, Resolve(carry.feed));
    WEIR_ASSIGN_OR_RETURN(const Value fetch, Resolve(carry.fetch));
    if (fetch.node->inferred &&
        (fetch.dtype() != feed.dtype() || !fetch.shape().CompatibleWith(feed.shape()))) {
      return InvalidArgument("'", fetch.name(), "' is ", fetch.dtype(), fetch.shape(),
                             ", and so cannot be fed to '", feed.name(), "', which is ",
                             feed.dtype(), feed.shape());
    }
    layout_.request.feeds.push_back(feed);
    layout_.request.fetches.push_back(fetch);
    const std::optional<Growth> growth = GrowthOf(fetch, feed);
    return AddKept(feed, growth ? growth->axis : -1, -1);
  }

  // It grows along its last open axis.
  Status AddAccumulated(const TensorRef& ref) {
    WEIR_ASSIGN_OR_RETURN(const Value feed, Resolve(ref));
    const auto position =
        static_cast<int>(std::ranges::find(users_feeds(), feed) - users_feeds().begin());
    int axis = feed.shape().rank() - 1;
    while (axis >= 0 && feed.shape()[axis] != kAny) --axis;
    if (position == std::ssize(users_feeds()) || axis < 0 ||
        std::ranges::count(layout_.kept, position, &StateLayout::Kept::feed) != 0)
      return InvalidArgument("to be accumulated, '", feed.name(),
                             "' must be one of the feeds, be named once, and have an open size");
    WEIR_RETURN_IF_ERROR(AddKept(feed, axis, position));
    layout_.feed_shapes[position] = layout_.kept.back().shape;
    layout_.feed_shapes[position].set(axis, kAny);
    return {};
  }

  void FillInBatch() {
    batch_names_.erase("");
    for (size_t i = 0; i < users_feeds().size(); ++i) {
      Shape& shape = layout_.feed_shapes[i];
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == kAny && batch_names_.contains(SizeName(users_feeds()[i], axis)))
          shape.set(axis, options_.batch);
      }
    }
  }

  // The first feed of integers sets the count, if it has one open size. Others of that name share
  // it.
  void FindSteps() {
    std::string name;
    for (int i = 0; i < std::ssize(users_feeds()); ++i) {
      const Shape& shape = layout_.feed_shapes[i];
      if (std::ranges::count(shape, kAny) != 1) continue;
      const auto axis = static_cast<int>(std::ranges::find(shape, kAny) - shape.begin());
      const std::string own = SizeName(users_feeds()[i], axis);
      const bool accumulated = std::ranges::count(layout_.kept, i, &StateLayout::Kept::feed) != 0;
      const bool counts = kIndices.contains(users_feeds()[i].dtype()) && !own.empty() &&
                          (name.empty() || own == name);
      if (accumulated || counts) layout_.steps.push_back({i, axis});
      if (counts && !accumulated) name = own;
    }
  }

  const Graph& graph_;
  const StateOptions& options_;
  StateLayout layout_;
  std::set<std::string> batch_names_;
};

}  // namespace

bool HasNode(const Graph& graph, std::string_view name) {
  return GraphAccess::State(graph)->Find(name) != nullptr;
}

std::optional<Growth> GrowthOf(Value fetch, Value feed) {
  const Node& node = *Unnamed(fetch).node;
  const auto is_feed = [&](Value value) {
    while (value != feed && Unnamed(value) != value) value = value.node->inputs[0];
    return value == feed;
  };
  if (!node.inferred || !feed.shape().has_rank()) return std::nullopt;
  Result<int> axis = -1;
  if (node.Is("ConcatV2") && node.inputs.size() == 3 && is_feed(node.inputs[0])) {
    if (const ConstantPtr& given = node.inputs[2].constant())
      axis = ResolveAxis(ToIntegers(*given->held())[0], feed.shape().rank());
  } else if (node.Is("_WriteAt") && node.inputs[0].node->Is("_Extend") &&
             is_feed(node.inputs[0].node->inputs[0])) {
    axis = node.params.as<int>();
  }
  if (!axis.ok() || *axis < 0 || feed.shape()[*axis] != kAny) return std::nullopt;
  return Growth{&node, *axis};
}

Output UsualFetchFor(const Graph& graph, const Output& input) {
  const std::string name = input.name();
  std::vector<std::string> names;
  for (const auto& [from, to] : kUsualNames)
    names.push_back(absl::StrReplaceAll(name, {{from, to}}));
  for (const std::string_view prefix : kUsualPrefixes) names.push_back(absl::StrCat(prefix, name));
  for (const std::string_view suffix : kUsualSuffixes) names.push_back(absl::StrCat(name, suffix));
  for (const std::string& other : names) {
    if (other != name && HasNode(graph, other) && graph.Find(other).dtype() == input.dtype())
      return graph.Find(other);
  }
  return {};
}

Result<StateLayout> StateLayout::Of(const Graph& graph, const PlanSpec& spec,
                                    const StateOptions& options) {
  return LayoutMaker(graph, options).Make(spec);
}

}  // namespace weir
