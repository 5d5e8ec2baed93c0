#ifndef WEIR_FORMATS_EVENTS_H_
#define WEIR_FORMATS_EVENTS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "weir/core/tensor.h"

namespace [[gnu::visibility("default")]] weir {

// Writes a file that TensorBoard shows. Each event reaches the file before its call returns. It is
// a handle, which any number of threads may use at once.
class EventWriter {
 public:
  // Starts a new file in `folder`, which is made if it is missing.
  static Result<EventWriter> Create(const std::filesystem::path& folder);

  // No move leaves a writer without its file.
  EventWriter(const EventWriter&) = default;
  EventWriter& operator=(const EventWriter&) = default;

  const std::filesystem::path& path() const;

  Status Scalar(std::string_view tag, int64_t step, double value) const;

  // Of a tensor of numbers, which must be finite.
  Status Histogram(std::string_view tag, int64_t step, const Tensor& values) const;

 private:
  class File;

  explicit EventWriter(std::shared_ptr<File> file) : file_(std::move(file)) {}

  std::shared_ptr<File> file_;
};

}  // namespace weir

#endif  // WEIR_FORMATS_EVENTS_H_
