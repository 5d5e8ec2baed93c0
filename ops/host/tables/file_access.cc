#include "weir/ops/host/tables/file_access.h"

#include <filesystem>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/graph/hints.h"

namespace weir::host {
namespace {

namespace fs = std::filesystem;

Result<std::shared_ptr<const InputFile>> OpenAsset(const fs::path& model, const fs::path& path) {
  if (model.empty()) return InvalidArgument("a graph that was loaded from bytes may read no file");
  return InputFile::OpenBeside(
      model, path.is_absolute() ? path.lexically_relative(model.parent_path()) : path);
}

}  // namespace

FileAccess::FileAccess(const Attrs& attrs) {
  if (attrs.contains(kModelPathHint))
    model_ = AttrReader(attrs).Optional<std::string>(kModelPathHint, "");
}

Status FileAccess::CheckUnrestricted() const {
  if (!model_) return {};
  return InvalidArgument("a loaded model may not read or write files. Feed or fetch their bytes.");
}

Result<std::string> FileAccess::Read(const std::string& path) const {
  const auto read = [&]() -> Result<std::string> {
    WEIR_ASSIGN_OR_RETURN(const auto file,
                          model_ ? OpenAsset(*model_, path) : InputFile::Open(path));
    WEIR_RETURN_IF_ERROR(CheckFileBytes(file->size()));
    WEIR_ASSIGN_OR_RETURN(const Charge charge, Charge::For(file->size()));
    return file->Read(0, file->size());
  };
  Result<std::string> bytes = read();
  if (bytes.ok()) return bytes;
  return bytes.status().WithContext(absl::StrCat("the file '", path, "'"));
}

}  // namespace weir::host
