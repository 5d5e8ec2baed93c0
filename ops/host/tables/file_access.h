// Which files a node may use. A model must not reach beyond its own folder.

#ifndef WEIR_OPS_HOST_TABLES_FILE_ACCESS_H_
#define WEIR_OPS_HOST_TABLES_FILE_ACCESS_H_

#include <optional>
#include <string>
#include <string_view>

#include "weir/core/status.h"
#include "weir/graph/attrs.h"

namespace weir::host {

class FileAccess {
 public:
  explicit FileAccess(const Attrs& attrs);

  // Fails for a node that was loaded, and not built by the program.
  Status CheckUnrestricted() const;

  // A loaded node's path is taken from its model's folder. Errors name the file.
  Result<std::string> Read(const std::string& path) const;

 private:
  std::optional<std::string> model_;
};

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TABLES_FILE_ACCESS_H_
