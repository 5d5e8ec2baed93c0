#include <filesystem>

#include "weir/core/files/file.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/tables/families.h"
#include "weir/ops/host/tables/file_access.h"

namespace weir::host {
namespace {

Params ParseFileAccess(AttrReader& attrs) { return Params::Of(FileAccess(attrs.all())); }

// ReadFile has one input, and WriteFile two.
Status InferFileOp(Inference& node) {
  WEIR_RETURN_IF_ERROR(node.params<FileAccess>().CheckUnrestricted());
  if (node.num_inputs() == 1) node.AddOutput(kString, {});
  return ExpectScalars(node, {0, node.num_inputs() - 1});
}

Status ReadWholeFile(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(call.out<std::string>(0)[0],
                        call.params<FileAccess>().Read(call.strings(0)[0]));
  return {};
}

Status WriteWholeFile(const HostCall& call) {
  const std::filesystem::path path = call.strings(0)[0];
  std::error_code error;  // The write then fails too, and says why.
  std::filesystem::create_directories(path.parent_path(), error);
  const std::string_view bytes = call.strings(1)[0];
  return WriteFile(path, {&bytes, 1}).WithContext(absl::StrCat("the file '", path.native(), "'"));
}

constexpr OpDef kFileOps[] = {
    Stateful(Measured<InferFileOp, ReadWholeFile>(
        "ReadFile", "filename: string -> contents: string", ParseFileAccess)),
    Stateful(Measured<InferFileOp, WriteWholeFile>(
        "WriteFile", "filename: string, contents: string ->", ParseFileAccess)),
};

}  // namespace

std::span<const OpDef> FileOps() { return kFileOps; }

}  // namespace weir::host
