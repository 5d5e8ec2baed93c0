#include "weir/tools/job.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/formats/npy.h"
#include "weir/graph/names.h"
#include "weir/tools/inputs.h"

namespace weir::cli {
namespace {

// Floats in [-1, 1), and otherwise zeros and ones, which are valid as nearly any kind of index.
Result<Tensor> RandomTensor(DType dtype, const Shape& shape, std::mt19937& random) {
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  WEIR_RETURN_IF_ERROR(tensor.status());
  WEIR_RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    std::generate_n(static_cast<T*>(tensor.mutable_data()), tensor.num_elements(), [&] {
      if constexpr (kFloats.contains(kDTypeOf<T>)) {
        return T(std::uniform_real_distribution<float>(-1, 1)(random));
      } else if constexpr (std::integral<T>) {
        return T(random() % 2);
      } else {
        return T();
      }
    });
  }));
  return tensor;
}

}  // namespace

Result<Job> Job::Of(const CommandLine& line, const Graph& graph) {
  Job job;
  for (const NamedFile& fetch : line.fetches) job.fetches.push_back(Resplit(fetch, graph));
  std::vector<NamedFile> feeds;
  if (!line.feed_set.empty()) {
    WEIR_ASSIGN_OR_RETURN(feeds, ListFeeds(line.feed_set, graph));
  }
  for (const NamedFile& given : line.feeds) {  // It takes the place of one from --feeds.
    const std::string tensor = graph.Find(Resplit(given, graph).name).name();
    std::erase_if(feeds, [&](const auto& feed) { return graph.Find(feed.name).name() == tensor; });
  }
  for (const NamedFile& given : line.feeds) feeds.push_back(Resplit(given, graph));
  for (const NamedFile& feed : feeds) {
    WEIR_RETURN_IF_ERROR(job.feeds.emplace_back(graph.Find(feed.name)).status());
    WEIR_ASSIGN_OR_RETURN(job.inputs.emplace_back(), LoadNpy(feed.file, feed.name));
  }
  if (line.fetches.empty()) {
    for (const Output& output : graph.outputs()) job.fetches.push_back({output.name()});
  }
  if (job.fetches.empty() && line.inits.empty()) {
    return InvalidArgument(line.model, " has no evident output. Name one with --fetch.");
  }
  return job;
}

Status Job::FeedTheRest(const CommandLine& line, const Graph& graph) {
  Shapes fed;
  for (size_t i = 0; i < feeds.size(); ++i) fed[feeds[i].name()] = inputs[i].shape();
  WEIR_ASSIGN_OR_RETURN(const Shapes shapes, ChooseShapes(line, graph, fed));
  std::mt19937 random;  // With its default seed, so that every run gets the same values.
  for (const auto& [name, shape] : shapes) {
    const DType dtype = feeds.emplace_back(graph.Find(name)).dtype();
    Result<Tensor> tensor = RandomTensor(dtype, shape, random);
    WEIR_RETURN_IF_ERROR(tensor.status().WithContext(absl::StrCat("the input '", name, "'")));
    inputs.push_back(*std::move(tensor));
  }
  return {};
}

FreezeSpec Job::Spec() const {
  FreezeSpec spec;
  for (const Output& feed : feeds) spec.inputs.push_back({LegalName(feed.name()), feed});
  for (const NamedFile& fetch : fetches)
    spec.outputs.push_back({LegalName(fetch.name), fetch.name});
  return spec;
}

std::vector<Shape> Job::InputShapes() const {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  return shapes;
}

Result<Plan> Job::Start(const CommandLine& line, const Session& session) const {
  for (const std::string& node : line.inits) {
    WEIR_ASSIGN_OR_RETURN(const Plan init, session.Compile({.feeds = feeds, .targets = {node}}));
    WEIR_RETURN_IF_ERROR(init.Run(inputs).status());
  }
  return session.Compile({feeds, std::views::transform(fetches, &NamedFile::name)});
}

Result<std::vector<std::unique_ptr<tune::Subject>>> Job::TunableLayers(const CommandLine& line,
                                                                       const Graph& graph) const {
  std::vector<std::unique_ptr<tune::Subject>> layers;
  WEIR_ASSIGN_OR_RETURN(const Plan plan,
                        Start(line, tune::RecordingSession(graph, line.session, layers)));
  WEIR_RETURN_IF_ERROR(plan.Run(inputs).status());
  return layers;
}

Status Job::Save(std::span<const Tensor> results) const {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!fetches[i].file.empty()) WEIR_RETURN_IF_ERROR(SaveNpy(results[i], fetches[i].file));
  }
  return {};
}

}  // namespace weir::cli
