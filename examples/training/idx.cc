#include "weir/examples/training/idx.h"

#include <zlib.h>

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace examples {
namespace {

using weir::Status;
using weir::StatusCode;

// zlib passes a file that is not gzipped through as it is.
weir::Result<weir::Tensor> Parse(gzFile file) {
  int error = Z_OK;
  const auto read = [&](void* to, size_t bytes) {
    const bool whole = gzfread(to, 1, bytes, file) == bytes;
    if (error == Z_OK) gzerror(file, &error);  // The next read may forget it.
    return whole;
  };
  const Status damaged(StatusCode::kDataLoss, "it is truncated or damaged");

  std::array<uint8_t, 4> word{};  // Two zeros, the type and the rank. Then the big-endian sizes.
  if (!read(word.data(), 4) || word[0] != 0 || word[1] != 0 || word[2] != 0x08) {
    return Status(StatusCode::kInvalidArgument, "it is not an IDX file of bytes");
  }
  weir::Shape shape;
  for (const int rank = word[3]; shape.rank() < rank;) {
    if (!read(word.data(), 4)) return damaged;
    shape.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
  }
  weir::Tensor tensor = weir::Tensor::Uninitialized(weir::kUInt8, shape);
  if (!tensor.ok()) return tensor.status();
  // Reading on to the end checks the checksum of a gzipped file.
  if (!read(tensor.mutable_data(), tensor.num_bytes()) || read(word.data(), 1) || error != Z_OK)
    return damaged;
  return tensor;
}

}  // namespace

weir::Result<weir::Tensor> ReadIdx(const std::filesystem::path& folder, const std::string& name) {
  // The archives hold the name "images.idx3-ubyte", which some programs use when they unpack them.
  for (const std::string& spelling :
       {name, name + ".gz", absl::StrReplaceAll(name, {{"-idx", ".idx"}})}) {
    const std::filesystem::path path = folder / spelling;
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) continue;
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
    weir::Result<weir::Tensor> tensor =
        file ? Parse(file.get()) : Status(StatusCode::kUnavailable, "cannot open it");
    if (!tensor.ok()) return tensor.status().WithContext(path.native());
    return tensor;
  }
  return Status(StatusCode::kNotFound,
                absl::StrCat(folder.native(), " has neither ", name, " nor ", name, ".gz"));
}

}  // namespace examples
