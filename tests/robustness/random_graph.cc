#include "weir/tests/robustness/random_graph.h"

#include <algorithm>
#include <cmath>

#include "weir/built_in.h"
#include "weir/graph/import.h"
#include "weir/tests/robustness/graph_steps.h"

namespace weir {
namespace {

constexpr int64_t kMostElements = 30'000;

Shape AnyShape(const Workshop& shop) {
  const int rank = shop.OneOf({4, 4, 4, 2, 3, 3, 1, 0, 5});
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const bool batch = axis + 3 < rank;
    shape.push_back(batch ? 1 + shop.draw(3) : axis + 1 < rank ? shop.Size() : shop.Channels());
  }
  if (rank > 0 && shop.draw(16) == 15) shape.set(shop.draw(rank), 0);
  return shape;
}

// Mostly the newest, as chains are what gets fused.
Output AnyValue(const Workshop& shop) {
  const int count = static_cast<int>(shop.values.size());
  return shop.values[count - 1 - (shop.draw(4) == 3 ? shop.draw(count) : 0)];
}

void AddStep(Workshop& shop) {
  const Output x = AnyValue(shop);
  std::vector<const GraphStep*> fitting;
  for (const GraphStep& step : GraphSteps()) {
    const int rank = x.shape().rank();
    if (step.least_rank <= rank && rank <= step.most_rank && (step.smooth || !shop.smooth)) {
      fitting.push_back(&step);
    }
  }
  const GraphStep& step = *fitting[shop.draw(static_cast<int>(fitting.size()))];
  const Output y = step.add(shop, x);
  if (!y.ok() || !y.shape().known() || y.shape().num_elements() > kMostElements) return;
  shop.values.push_back(y);
  shop.made.steps.push_back(step.name);
}

// The same graph, as if it had been written for feeds of other shapes too.
Graph WithVaguerFeeds(const Workshop& shop) {
  GraphRecord record = *Export(shop.made.graph);
  for (NodeRecord& node : record.nodes) {
    if (node.op != "Placeholder") continue;
    auto& shape = std::get<Shape>(node.attrs.at("shape"));
    const int vagueness = shop.draw(4);
    if (vagueness == 1 && shape.rank() > 0) shape.set(0, kAny);
    if (vagueness == 2) shape = Shape::UnknownSizes(shape.rank());
    if (vagueness == 3) shape = Shape::UnknownRank();
  }
  return *Import(std::move(record), BuiltInOps(), "a random graph");
}

}  // namespace

int64_t Workshop::Size() const { return OneOf({1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 14}); }

int64_t Workshop::Channels() const { return OneOf({1, 2, 3, 4, 7, 8, 16, 16, 17, 24, 32, 33, 48}); }

Tensor Workshop::Values(const Shape& shape, float scale) {
  std::vector<float> numbers(shape.num_elements());
  std::uniform_real_distribution<float> uniform(-scale, scale);
  for (float& number : numbers) number = uniform(random);
  return Tensor::Of(numbers, shape);
}

Output Workshop::Weights(const Shape& shape, int64_t terms) {
  const float scale = std::sqrt(3.0F / static_cast<float>(std::max<int64_t>(terms, 1)));
  return Const(made.graph, Values(shape, scale));
}

Output Workshop::NewFeed(const Shape& shape) {
  made.feeds.push_back("feed" + std::to_string(made.feeds.size()));
  made.inputs.push_back(Values(shape));
  return Placeholder(made.graph, made.feeds.back(), kFloat32, shape);
}

Output Workshop::Like(const Shape& shape) {
  std::vector<Output> old;
  std::ranges::copy_if(values, std::back_inserter(old),
                       [&](const Output& value) { return value.shape() == shape; });
  const int source = draw(4);
  if (source < 2 && !old.empty()) return old[draw(static_cast<int>(old.size()))];
  return source == 3 ? NewFeed(shape) : Weights(shape);
}

std::vector<std::string_view> RandomGraph::StepNames() {
  std::vector<std::string_view> names;
  for (const GraphStep& step : GraphSteps()) names.push_back(step.name);
  return names;
}

RandomGraph RandomGraph::From(const Draw& draw) {
  RandomGraph made;
  Workshop shop{.draw = draw, .made = made, .smooth = draw(5) == 4};
  shop.values.push_back(shop.NewFeed(AnyShape(shop)));
  for (int steps = 1 + draw(14); steps > 0; --steps) AddStep(shop);

  std::vector<Output> fetches = {shop.values.back()};
  for (int more = draw(3); more > 0; --more) {
    fetches.push_back(shop.values[draw(static_cast<int>(shop.values.size()))]);
  }
  if (shop.smooth) {
    const GradientOptions options{.seeds = {shop.Weights(fetches[0].shape())},
                                  .zeros_if_unreached = true};
    std::ranges::copy(Gradients({fetches[0]}, made.graph.inputs(), options),
                      std::back_inserter(fetches));
  }
  for (const Output& fetch : fetches) {
    made.fetches.push_back(fetch.ok() ? fetch.name() : std::string(fetch.status().message()));
  }
  if (shop.Maybe()) made.graph = WithVaguerFeeds(shop);
  return made;
}

}  // namespace weir
