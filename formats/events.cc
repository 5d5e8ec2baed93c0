#include "weir/formats/events.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <mutex>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "utf8_validity.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/core/os/fork_safety.h"
#include "weir/formats/io/masked_crc.h"
#include "weir/proto/event.pb.h"

namespace weir {
namespace {

constexpr int kBuckets = 30;  // As many as TensorBoard draws.

// A record is its length and then its bytes, each followed by a checksum.
void AppendChecked(std::string_view bytes, std::string& record) {
  absl::StrAppend(&record, bytes, BytesOf(MaskedCrc(bytes)));
}

Result<std::vector<double>> FiniteNumbers(const Tensor& tensor) {
  WEIR_RETURN_IF_ERROR(tensor.status());
  if (!kNumbers.contains(tensor.dtype()))
    return InvalidArgument("it needs numbers, not ", tensor.dtype());
  return VisitDType<kNumbers>(
      tensor.dtype(), [&]<typename T>(std::type_identity<T>) -> Result<std::vector<double>> {
        WEIR_ASSIGN_OR_RETURN(const TensorView<const T> view, tensor.view<T>());
        std::vector<double> numbers(view.size());
        for (size_t i = 0; i < view.size(); ++i) {
          numbers[i] =
              static_cast<std::conditional_t<kHalves.contains(kDTypeOf<T>), float, T>>(view[i]);
          if (!std::isfinite(numbers[i])) return InvalidArgument("element ", i, " is ", numbers[i]);
        }
        return numbers;
      });
}

// Buckets of one width, from the least number to the greatest.
void Count(std::span<const double> numbers, proto::Histogram& histogram) {
  if (numbers.empty()) return;
  const auto [low, high] = std::ranges::minmax(numbers);
  const int buckets = low == high ? 1 : kBuckets;
  for (int i = 1; i <= buckets; ++i) {
    histogram.add_bucket_limit(std::lerp(low, high, static_cast<double>(i) / buckets));
    histogram.add_bucket(0);
  }
  const auto& limits = histogram.bucket_limit();
  for (const double number : numbers) {
    ++(*histogram.mutable_bucket())[std::ranges::lower_bound(limits, number) - limits.begin()];
    histogram.set_sum(histogram.sum() + number);
    histogram.set_sum_squares(histogram.sum_squares() + number * number);
  }
  histogram.set_min(low);
  histogram.set_max(high);
  histogram.set_num(static_cast<double>(numbers.size()));
}

// TensorBoard could not parse the event.
Status CheckTag(std::string_view tag) {
  if (utf8_range::IsStructurallyValid(tag)) return {};
  return InvalidArgument("the tag '", absl::CHexEscape(tag), "' is not UTF-8");
}

proto::Summary::Value& AddValue(proto::Event& event, std::string_view tag, int64_t step) {
  event.set_step(step);
  proto::Summary::Value& value = *event.mutable_summary()->add_value();
  value.set_tag(tag);
  return value;
}

}  // namespace

class EventWriter::File {
 public:
  File(std::filesystem::path path, std::FILE* stream) : path_(std::move(path)), stream_(stream) {}
  ~File() { std::fclose(stream_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }

  Status Append(proto::Event& event) {
    event.set_wall_time(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
    const std::string bytes = event.SerializeAsString();
    std::string record;
    AppendChecked(BytesOf(uint64_t{bytes.size()}), record);
    AppendChecked(bytes, record);
    const std::scoped_lock lock(mutex_);
    if (std::fwrite(record.data(), record.size(), 1, stream_) == 1 && std::fflush(stream_) == 0) {
      return {};
    }
    return SystemError("write").WithContext(path_.native());
  }

 private:
  const std::filesystem::path path_;
  std::FILE* const stream_;
  Mutex mutex_;
};

Result<EventWriter> EventWriter::Create(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return Error(StatusCode::kUnavailable, folder.native(), ": cannot make it: ", error.message());
  }
  // TensorBoard reads the files that have "tfevents" in their names, in the order of the names.
  static std::atomic<int> writers = 0;
  std::filesystem::path path =
      folder / absl::StrCat("events.out.tfevents.", absl::ToUnixSeconds(absl::Now()), ".", getpid(),
                            ".", absl::Dec(writers++, absl::kZeroPad4));
  std::FILE* stream = std::fopen(path.c_str(), "wbxe");
  if (stream == nullptr) return SystemError("write").WithContext(path.native());
  auto file = std::make_shared<File>(std::move(path), stream);
  proto::Event first;
  first.set_file_version("brain.Event:2");
  WEIR_RETURN_IF_ERROR(file->Append(first));
  return EventWriter(std::move(file));
}

const std::filesystem::path& EventWriter::path() const { return file_->path(); }

Status EventWriter::Scalar(std::string_view tag, int64_t step, double value) const {
  WEIR_RETURN_IF_ERROR(CheckTag(tag));
  proto::Event event;
  AddValue(event, tag, step).set_simple_value(static_cast<float>(value));
  return file_->Append(event);
}

Status EventWriter::Histogram(std::string_view tag, int64_t step, const Tensor& values) const {
  WEIR_RETURN_IF_ERROR(CheckTag(tag));
  const Result<std::vector<double>> numbers = FiniteNumbers(values);
  if (!numbers.ok()) return numbers.status().WithContext(absl::StrCat("the histogram '", tag, "'"));
  proto::Event event;
  Count(*numbers, *AddValue(event, tag, step).mutable_histo());
  return file_->Append(event);
}

}  // namespace weir
