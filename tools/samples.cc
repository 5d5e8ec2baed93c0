#include "weir/tools/samples.h"

#include <algorithm>
#include <cstring>

#include "weir/core/errors.h"
#include "weir/formats/npy.h"
#include "weir/ops/geometry/axes.h"
#include "weir/tools/inputs.h"

namespace weir::cli {
namespace {

using Sample = std::vector<Tensor>;

Result<Sample> ReadSample(const std::filesystem::path& path, const Graph& graph) {
  if (path.extension() == ".npy") {
    WEIR_ASSIGN_OR_RETURN(Tensor only, LoadNpy(path));
    return Sample{std::move(only)};
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<NamedFile> files, ListFeeds(path, graph));
  Sample sample;
  for (const Output& input : graph.inputs()) {
    const auto file = std::ranges::find(
        files, input.name(), [&](const NamedFile& each) { return graph.Find(each.name).name(); });
    if (file == files.end())
      return NotFound(path.string(), " has no array for the input '", input.name(), "'");
    WEIR_ASSIGN_OR_RETURN(sample.emplace_back(), LoadNpy(file->file, file->name));
  }
  return sample;
}

// The shape of each of the examples that an array stacks for an input.
Shape ExampleShape(const Shape& array, const Shape& input) {
  if (array.CompatibleWith(input) || array.rank() == 0) return array;
  Shape inner = AxesFrom(array, 1);
  if (inner.CompatibleWith(input)) return inner;
  if (const Shape one = WithAxis(inner, 0, 1); one.CompatibleWith(input)) return one;
  const Shape batch = WithAxis(array, 0, 1);
  return batch.CompatibleWith(input) ? batch : array;
}

Status AddExamples(const Sample& stacked, const Graph& graph, std::vector<Sample>& samples) {
  const size_t first = samples.size();
  for (size_t i = 0; const Output& input : graph.inputs()) {
    const Tensor& array = stacked[i];
    const Shape shape = ExampleShape(array.shape(), input.shape());
    if (!shape.CompatibleWith(input.shape()) || array.dtype() != input.dtype() ||
        array.num_elements() == 0 || array.dtype() == kString) {
      return InvalidArgument("the input '", input.name(), "' is ", input.dtype(), input.shape(),
                             ", but its array is ", array.dtype(), array.shape());
    }
    const size_t count = array.num_elements() / shape.num_elements(),
                 bytes = array.num_bytes() / count;
    if (i++ == 0) samples.resize(first + count);
    if (samples.size() != first + count)
      return InvalidArgument("its arrays do not stack as many examples as each other");
    for (size_t k = 0; k < count; ++k) {
      Tensor& example =
          samples[first + k].emplace_back(Tensor::Uninitialized(array.dtype(), shape));
      WEIR_RETURN_IF_ERROR(example.status());
      std::memcpy(example.mutable_data(), static_cast<const char*>(array.data()) + k * bytes,
                  bytes);
    }
  }
  return {};
}

}  // namespace

Result<std::vector<Sample>> ReadSamples(const std::filesystem::path& folder, const Graph& graph) {
  std::vector<std::filesystem::path> sets, arrays;
  std::error_code error;
  if (folder.extension() == ".npz") sets = {folder};
  for (const auto& entry : sets.empty() ? std::filesystem::directory_iterator(folder, error)
                                        : std::filesystem::directory_iterator()) {
    const std::filesystem::path& path = entry.path();
    if (path.filename().native().starts_with('.')) continue;
    if (entry.is_directory() || path.extension() == ".npz") sets.push_back(path);
    if (path.extension() == ".npy") arrays.push_back(path);
  }
  if (error) return NotFound("cannot list ", folder.string(), ": ", error.message());
  const std::vector<Output> inputs = graph.inputs();
  const bool named =
      inputs.size() != 1 || std::ranges::count(arrays, folder / (inputs[0].name() + ".npy")) != 0;
  if (named && !arrays.empty()) sets = {folder};
  if (!named) sets.insert(sets.end(), arrays.begin(), arrays.end());
  std::ranges::sort(sets);

  std::vector<Sample> samples;
  for (const std::filesystem::path& path : sets) {
    WEIR_ASSIGN_OR_RETURN(const Sample stacked, ReadSample(path, graph));
    WEIR_RETURN_IF_ERROR(AddExamples(stacked, graph, samples).WithContext(path.string()));
  }
  if (samples.empty()) return NotFound(folder.string(), " has no samples");
  return samples;
}

}  // namespace weir::cli
