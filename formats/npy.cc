#include "weir/formats/npy.h"

#include <iconv.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "weir/core/budget.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/core/memory.h"
#include "weir/formats/npy_header.h"
#include "weir/formats/npz.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir {
namespace {

// After an array of strings, this may come before the length of each, as an int64.
constexpr std::string_view kLengthsMark = "\x93LENGTHS";

// How one element is stored: as some words, each in the file's byte order.
struct Item {
  DType dtype = kUnknownDType;
  int64_t words = 1;
  int64_t word_bytes = 1;
  bool big_endian = false;

  int64_t bytes() const { return words * word_bytes; }
};

Result<Item> ParseItem(std::string_view descr) {
  std::string_view code = descr;
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (const DTypeRow* row = FindDType(&DTypeRow::npy, code)) {
    const int words = row->kind == DTypeKind::kComplex ? 2 : 1;
    return Item{row->dtype, words, row->bits / 8 / words, big_endian};
  }
  int32_t length = 0;
  if (code.find_first_of("SU") == 0 && absl::SimpleAtoi(code.substr(1), &length) && length > 0) {
    return Item{kString, length, code[0] == 'U' ? 4 : 1, big_endian};
  }
  return InvalidArgument("Weir has no dtype for its elements, '", absl::CHexEscape(descr), "'");
}

std::span<char> WritableBytes(Tensor& tensor) {
  return {static_cast<char*>(tensor.mutable_data()), tensor.num_bytes()};
}

// The elements of an array that is stored with its first axis innermost, in row-major order.
Result<Tensor> FromFortranOrder(const Tensor& stored, const Shape& shape, int64_t item_bytes) {
  WEIR_ASSIGN_OR_RETURN(Tensor result, Allocate(HostMemory(), stored.dtype(), stored.shape()));
  std::vector<int64_t> strides(shape.rank());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), int64_t{1}, std::multiplies());
  const LoopNest nest(shape, strides, StridesOf(shape));
  const char* from = static_cast<const char*>(stored.data());
  char* to = WritableBytes(result).data();
  nest.ForEachRun(0, nest.size(), [&](int64_t first, Offsets at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + (first + i) * item_bytes,
                  from + (at[0] + i * nest.inner().strides[0]) * item_bytes, item_bytes);
    }
  });
  return result;
}

// `padded` has the items' bytes, each filled up with zeros.
Result<Tensor> ToStrings(Tensor padded, const Item& item, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(Tensor result, Allocate(HostMemory(), kString, shape));
  const std::unique_ptr<void, decltype(&iconv_close)> to_utf8(iconv_open("UTF-8", "UCS-4LE"),
                                                              iconv_close);
  auto* strings = static_cast<std::string*>(result.mutable_data());
  for (int64_t i = 0; i < result.num_elements(); ++i) {
    char* from = WritableBytes(padded).data() + i * item.bytes();
    std::string text(from, item.bytes());
    if (item.word_bytes == 4) {  // No character is longer in UTF-8.
      char* to = text.data();
      size_t unread = text.size(), room = text.size();
      if (iconv(to_utf8.get(), &from, &unread, &to, &room) != 0) {
        return InvalidArgument("string ", i, " is not valid Unicode");
      }
      text.resize(text.size() - room);
    }
    strings[i] = text.substr(0, text.find_last_not_of('\0') + 1);
  }
  return result;
}

// Gives the strings back the zero bytes at their ends, if what follows the array has their lengths.
Status RestoreLengths(std::string_view bytes, const Item& item, Tensor& tensor) {
  const std::span strings(static_cast<std::string*>(tensor.mutable_data()), tensor.num_elements());
  const size_t size = kLengthsMark.size() + strings.size() * sizeof(int64_t);
  if (bytes.size() != size || !bytes.starts_with(kLengthsMark)) return {};
  for (size_t i = 0; i < strings.size(); ++i) {
    int64_t length = 0;
    std::memcpy(&length, &bytes[kLengthsMark.size() + i * sizeof(length)], sizeof(length));
    if (length < std::ssize(strings[i]) || length > item.bytes()) {
      return InvalidArgument("string ", i, " cannot have the length ", length);
    }
    strings[i].resize(length);
  }
  return {};
}

Result<Tensor> ReadArray(const std::filesystem::path& path, std::string_view name) {
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<NpyStream> file, NpyStream::Open(path, name));
  WEIR_ASSIGN_OR_RETURN(const NpyHeader header, NpyHeader::Read(*file));
  WEIR_ASSIGN_OR_RETURN(const Item item, ParseItem(header.descr));

  // Strings are read as bytes, with one more axis.
  const DType dtype = item.dtype == kString ? kUInt8 : item.dtype;
  Shape shape = header.shape;
  if (item.dtype == kString) shape.push_back(item.bytes());
  WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));
  WEIR_RETURN_IF_ERROR(file->CheckLeft(size));
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  const std::span<char> bytes = WritableBytes(tensor);
  WEIR_RETURN_IF_ERROR(file->Read(size, bytes.data()));
  // An archive's checksum covers what follows the array too.
  WEIR_ASSIGN_OR_RETURN(const std::string rest, file->Read(file->left()));

  for (auto word = bytes.begin(); item.big_endian && word != bytes.end(); word += item.word_bytes) {
    std::reverse(word, word + item.word_bytes);
  }
  if (dtype == kBool) {  // Any other byte in a bool is undefined behaviour.
    for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  if (header.fortran_order && size > 0) {
    WEIR_ASSIGN_OR_RETURN(tensor, FromFortranOrder(tensor, header.shape, item.bytes()));
  }
  if (item.dtype != kString) return tensor;
  WEIR_ASSIGN_OR_RETURN(tensor, ToStrings(std::move(tensor), item, header.shape));
  WEIR_RETURN_IF_ERROR(RestoreLengths(rest, item, tensor));
  return tensor;
}

Status WriteStrings(const Tensor& tensor, const std::filesystem::path& path) {
  const std::span strings(static_cast<const std::string*>(tensor.data()), tensor.num_elements());
  int64_t width = 1;
  for (const std::string& text : strings) width = std::max(width, std::ssize(text));
  Tensor padded = Tensor::Zeros(kUInt8, {tensor.num_elements(), width});
  WEIR_RETURN_IF_ERROR(padded.status());
  const std::span<char> bytes = WritableBytes(padded);
  for (size_t i = 0; i < strings.size(); ++i) std::ranges::copy(strings[i], &bytes[i * width]);
  std::string lengths;
  if (std::ranges::any_of(strings, [](const std::string& text) { return text.ends_with('\0'); })) {
    lengths = kLengthsMark;
    for (const std::string& text : strings) lengths += BytesOf(int64_t{std::ssize(text)});
  }
  return WriteFile(path, {{NpyHeader::Format(absl::StrCat("|S", width), tensor.shape()),
                           {bytes.data(), bytes.size()},
                           lengths}});
}

Status WriteArray(const Tensor& tensor, const std::filesystem::path& path) {
  WEIR_RETURN_IF_ERROR(tensor.status());
  if (tensor.device() != kCpu) return WriteArray(tensor.CopyToHost(), path);
  if (tensor.dtype() == kString) return WriteStrings(tensor, path);
  const std::string descr =
      absl::StrCat(SizeOf(tensor.dtype()) == 1 ? "|" : "<", RowOf(tensor.dtype()).npy);
  return WriteFile(path, {{NpyHeader::Format(descr, tensor.shape()),
                           {static_cast<const char*>(tensor.data()), tensor.num_bytes()}}});
}

}  // namespace

Result<Tensor> LoadNpy(const std::filesystem::path& path) { return LoadNpy(path, ""); }

Result<Tensor> LoadNpy(const std::filesystem::path& path, std::string_view name) {
  Result<Tensor> tensor = UnlessOutOfMemory([&] { return ReadArray(path, name); });
  return tensor.ok() ? std::move(tensor) : tensor.status().WithContext(path.native());
}

Status SaveNpy(const Tensor& tensor, const std::filesystem::path& path) {
  return WriteArray(tensor, path).WithContext(path.native());
}

}  // namespace weir
