#include "weir/formats/load.h"

#include "absl/strings/numbers.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/io/load_budget.h"
#include "weir/formats/onnx/load.h"
#include "weir/formats/tensorflow/graph_def.h"
#include "weir/formats/tensorflow/saved_model.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

struct OtherFormat {
  size_t offset;
  std::string_view mark;
  std::string_view advice;
};

constexpr OtherFormat kOtherFormats[] = {
    {0, "\x89HDF",
     "it is an HDF5 file. Load it in Keras, and call model.export(folder) to get a SavedModel."},
    {0, "PK\3\4",
     "it is a zip archive. If it is a .keras file, load it in Keras and call model.export(folder) "
     "to get a SavedModel. Otherwise unpack it, or export the model that it holds."},
    {4, "TFL3", "it is a TensorFlow Lite model. Load the SavedModel that it was converted from."},
    {0, "\x08\x01\x12",
     "it is a SavedModel's saved_model.pb, which has no weights. Load its folder by its path."},
    {0, "\x1f\x8b", "it is gzipped. Unpack it first."},
};

Status CheckNoOtherFormat(std::string_view start) {
  for (const auto& [offset, mark, advice] : kOtherFormats) {
    if (start.size() > offset && start.substr(offset).starts_with(mark))
      return InvalidArgument(advice);
  }
  return CheckNotLfsPointer(start);
}

// An ONNX model starts with its version, a field that no GraphDef has.
bool StartsLikeOnnx(std::string_view start) { return start.starts_with('\x08'); }

// Of the folders in `folder`, the SavedModel that TensorFlow Serving would take: the one whose name
// is the largest number. Empty if there is no SavedModel.
fs::path LatestVersion(const fs::path& folder) {
  std::pair<int64_t, fs::path> latest = {-1, {}};
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (SavedModelFileIn(entry->path()).empty()) continue;
    int64_t version = 0;
    if (!absl::SimpleAtoi(entry->path().filename().native(), &version)) version = -1;
    latest = std::max(latest, {version, entry->path()});
  }
  return latest.second;
}

Status NoSavedModelIn(const fs::path& folder) {
  const fs::path inner = LatestVersion(folder);
  return InvalidArgument("it is a folder with no ", kSavedModelFile, ". ",
                         inner.empty()
                             ? "Name a model's file, or a SavedModel's folder."
                             : absl::StrCat("Load the SavedModel in it: ", inner.native()));
}

Result<Graph> LoadAny(const fs::path& path, const LoadOptions& options, const OpTable& ops,
                      const Backend& backend) {
  WeightReader weights(options.lazy_weights);
  if (std::error_code error; fs::is_directory(path, error)) {
    const fs::path model = SavedModelFileIn(path);
    if (model.empty()) return NoSavedModelIn(path);
    return LoadSavedModel(model, options.signature, weights, ops, backend);
  }
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  if (path.filename() == kSavedModelFile || path.filename() == kSavedModelTextFile) {
    return LoadSavedModel(path, options.signature, weights, ops, backend);
  }
  if (file->size() == 0) return InvalidArgument("it is empty");
  WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNoOtherFormat(start));
  if (!options.signature.empty()) {
    return InvalidArgument("it has no signature '", options.signature,
                           "': only a SavedModel has signatures");
  }
  if (IsOnnx(path, start)) return onnx::LoadFile(file, weights, ops, backend);
  return LoadGraphDef(file, weights, ops);
}

Result<Graph> ParseAny(std::string_view bytes, GraphFormat format, const OpTable& ops,
                       const Backend& backend) {
  WEIR_RETURN_IF_ERROR(CheckFileBytes(bytes.size()));
  WEIR_RETURN_IF_ERROR(CheckNoOtherFormat(bytes));
  if (format == GraphFormat::kOnnx || StartsLikeOnnx(bytes)) {
    return onnx::LoadBytes(bytes, ops, backend);
  }
  return ParseGraphDef(bytes, format, ops);
}

Result<Graph> Finished(Result<Graph> graph, std::string_view what) {
  // A part of it may have taken the cancellation for a fault in one node.
  const Status status = graph.ok() ? CancelScope::Check() : graph.status();
  return status.ok() ? std::move(graph) : status.WithContext(what);
}

}  // namespace

bool IsOnnx(const fs::path& path, std::string_view start) {
  return HasExtension(path, ".onnx") || StartsLikeOnnx(start);
}

Result<Graph> LoadModel(const fs::path& path, const LoadOptions& options, const OpTable& ops,
                        const Backend& backend) {
  const auto load = [&] { return LoadAny(path, options, ops, backend); };
  return Finished(LoadWithin(options.limits, load), path.native());
}

Result<Graph> ParseModel(std::string_view bytes, GraphFormat format, const Limits& limits,
                         const OpTable& ops, const Backend& backend) {
  const auto parse = [&] { return ParseAny(bytes, format, ops, backend); };
  return Finished(LoadWithin(limits, parse), "The model's bytes");
}

}  // namespace weir
