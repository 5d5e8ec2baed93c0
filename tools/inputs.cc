#include "weir/tools/inputs.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/npz.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;
using SizeValues = std::map<std::string, int64_t>;

bool IsInput(const Output& tensor) {
  const Node* node = GraphAccess::ValueOf(tensor).node;
  return node != nullptr && (node->op == &kPlaceholderOp || node->op == &kPlaceholderWithDefaultOp);
}

Status NoInput(std::string_view name, const Graph& graph) {
  const auto add = [](std::string* out, const Output& input) { *out += input.name(); };
  const std::string names = absl::StrJoin(graph.inputs(), ", ", add);
  return NotFound("the model has no input '", name, "'. ",
                  names.empty() ? "It has no inputs." : "Its inputs are: " + names);
}

// A file in a folder within `folder` has a slash in its name.
Result<std::vector<NamedFile>> ListFolder(const fs::path& folder, const Graph& graph) {
  std::vector<NamedFile> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (HasExtension(path, ".npy")) {
      const std::string name = path.lexically_relative(folder).replace_extension();
      const bool rooted = !graph.Find(name).ok() && graph.Find("/" + name).ok();
      files.push_back({rooted ? "/" + name : name, path});
    }
  }
  if (error) return Error(StatusCode::kUnavailable, "cannot list it: ", error.message());
  if (files.empty()) return NotFound("it has no .npy files");
  std::ranges::sort(files, {}, &NamedFile::name);
  return files;
}

Result<std::vector<NamedFile>> ListArchive(const std::string& path) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<std::string> names, ArraysInNpz(path));
  std::vector<NamedFile> arrays;
  arrays.reserve(names.size());
  for (const std::string& name : names) arrays.push_back({name, path});
  return arrays;
}

// One for each axis. It is empty where the size is fixed or has no name.
std::vector<std::string> SizeNamesOf(const Output& input) {
  const Shape shape = input.shape();
  auto names = AttrReader(GraphAccess::ValueOf(input).node->attrs)
                   .Optional<std::vector<std::string>>(kSizeNamesHint, {});
  names.resize(shape.sizes().size());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kAny) names[axis].clear();
  }
  return names;
}

// Exporters write names such as "past + 1". Such a sum follows its terms, unless it has been set.
int64_t Evaluate(const std::string& name, const SizeValues& set, const SizeValues& defaults) {
  if (set.contains(name)) return set.at(name);
  int64_t sum = 0;
  for (const std::string_view part : absl::StrSplit(name, '+')) {
    const std::string term(absl::StripAsciiWhitespace(part));
    int64_t value = 0;
    if (defaults.contains(term)) {
      value = (set.contains(term) ? set : defaults).at(term);
    } else if (!absl::SimpleAtoi(term, &value)) {
      return 1;
    }
    if (value < 0 || __builtin_add_overflow(sum, value, &sum)) return 1;
  }
  return sum;
}

Result<Shapes> GivenShapes(const CommandLine& line, const Graph& graph, const Shapes& fed) {
  Shapes shapes;
  for (const auto& [name, shape] : line.shapes) {
    const Output input = graph.Find(name);
    if (!IsInput(input)) return NoInput(name, graph);
    if (fed.contains(input.name()))
      return InvalidArgument("'", name, "' is fed, so it has a shape");
    if (!shape.CompatibleWith(input.shape())) {
      return InvalidArgument("'", name, "' is ", input.shape(), ", so it cannot be ", shape);
    }
    shapes[input.name()] = shape;
  }
  return shapes;
}

}  // namespace

NamedFile Resplit(const NamedFile& given, const Graph& graph) {
  for (NamedFile split = given;;) {
    if (graph.Find(split.name).ok()) return split;
    const size_t at = split.name.rfind('=');
    if (at == std::string::npos) return given;
    split = {split.name.substr(0, at), absl::StrCat(split.name.substr(at + 1), "=", split.file)};
  }
}

Result<std::vector<NamedFile>> ListFeeds(const std::string& path, const Graph& graph) {
  std::error_code error;
  const auto arrays = fs::is_directory(path, error) ? ListFolder(path, graph) : ListArchive(path);
  WEIR_RETURN_IF_ERROR(arrays.status().WithContext(path));
  const std::vector<Output> outputs = graph.outputs();
  std::vector<NamedFile> feeds;
  for (const NamedFile& array : *arrays) {
    const Output tensor = graph.Find(array.name);
    if (IsInput(tensor)) {
      feeds.push_back(array);
    } else if (std::ranges::count(outputs, tensor.name(), &Output::name) == 0) {
      return NoInput(array.name, graph).WithContext(array.file);
    }
  }
  if (feeds.empty()) return NoInput(arrays->front().name, graph).WithContext(path);
  return feeds;
}

std::map<std::string, std::vector<std::string>> SymbolicSizes(const Graph& graph) {
  std::map<std::string, std::vector<std::string>> sizes;
  for (const Output& input : graph.inputs()) {
    for (const std::string& name : SizeNamesOf(input)) {
      if (name.empty()) continue;
      std::vector<std::string>& users = sizes[name];
      if (users.empty() || users.back() != input.name()) users.push_back(input.name());
    }
  }
  return sizes;
}

Result<Shapes> ChooseShapes(const CommandLine& line, const Graph& graph, const Shapes& fed) {
  SizeValues defaults, set = line.sizes;
  for (const auto& [name, users] : SymbolicSizes(graph)) defaults[name] = 1;
  for (const auto& [name, size] : set) {
    if (defaults.contains(name)) continue;
    return NotFound("--size: the model's inputs have no size '", name, "'. ",
                    defaults.empty()
                        ? "They have no symbolic sizes, so use --shape."
                        : "They have: " + absl::StrJoin(std::views::keys(defaults), ", "));
  }
  const Result<Shapes> given = GivenShapes(line, graph, fed);
  WEIR_RETURN_IF_ERROR(given.status().WithContext("--shape"));
  std::vector<Output> open;
  for (const Output& input : graph.inputs()) {
    const Shapes& source = fed.contains(input.name()) ? fed : *given;
    const auto known = source.find(input.name());
    if (known == source.end()) {
      if (input.shape().has_rank()) open.push_back(input);
      continue;
    }
    const std::vector<std::string> names = SizeNamesOf(input);
    for (int axis = 0; axis < std::min<int>(names.size(), known->second.rank()); ++axis) {
      if (!names[axis].empty()) set.emplace(names[axis], known->second[axis]);
    }
  }
  Shapes shapes = *given;
  for (const Output& input : open) {
    Shape& shape = shapes[input.name()] = input.shape();
    const std::vector<std::string> names = SizeNamesOf(input);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kAny) shape.set(axis, Evaluate(names[axis], set, defaults));
    }
  }
  return shapes;
}

}  // namespace weir::cli
