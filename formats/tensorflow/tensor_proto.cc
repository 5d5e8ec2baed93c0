#include "weir/formats/tensorflow/tensor_proto.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "google/protobuf/io/coded_stream.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir {
namespace {

// The typed list that holds elements of type T.
template <typename T>
const auto& ListOf(const proto::TensorProto& message) {
  // clang-format off
  if constexpr (std::same_as<T, float>) return message.float_val();
  else if constexpr (std::same_as<T, double>) return message.double_val();
  else if constexpr (std::same_as<T, int64_t>) return message.int64_val();
  else if constexpr (std::same_as<T, uint32_t>) return message.uint32_val();
  else if constexpr (std::same_as<T, uint64_t>) return message.uint64_val();
  else if constexpr (std::same_as<T, bool>) return message.bool_val();
  else if constexpr (std::same_as<T, std::string>) return message.string_val();
  else if constexpr (std::same_as<T, Complex64>) return message.scomplex_val();
  else if constexpr (std::integral<T>) return message.int_val();
  else return message.half_val();
  // clang-format on
}

template <typename T>
void FillFromList(const proto::TensorProto& message, std::span<T> elements) {
  const auto& list = ListOf<T>(message);
  const size_t given =
      std::min<size_t>(list.size() / (std::same_as<T, Complex64> ? 2 : 1), elements.size());
  for (size_t i = 0; i < given; ++i) {
    if constexpr (kHalves.contains(kDTypeOf<T>)) {
      elements[i] = std::bit_cast<T>(static_cast<uint16_t>(list[i]));
    } else if constexpr (std::same_as<T, Complex64>) {
      elements[i] = {list[2 * i], list[2 * i + 1]};
    } else {
      elements[i] = static_cast<T>(list[i]);
    }
  }
  std::ranges::fill(elements.subspan(given), given == 0 ? T() : elements[given - 1]);
}

Result<Tensor> Expand(const proto::TensorProto& message, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
  WEIR_RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    FillFromList(message, std::span(static_cast<T*>(tensor.mutable_data()), tensor.num_elements()));
  }));
  return tensor;
}

// The content of a string tensor is all the lengths, as varints, and then all the strings.
Result<Tensor> UnpackStrings(std::string_view content, const Shape& shape) {
  const Status mismatch = InvalidArgument("its content is not the strings of a ", shape, " tensor");
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(content.data()),
                                               static_cast<int>(content.size()));
  std::vector<int> lengths;
  while (std::ssize(lengths) < shape.num_elements()) {
    if (!input.ReadVarintSizeAsInt(&lengths.emplace_back())) return mismatch;
  }
  WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), kString, shape));
  auto* strings = static_cast<std::string*>(tensor.mutable_data());
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (!input.ReadString(&strings[i], lengths[i])) return mismatch;
  }
  if (input.CurrentPosition() != std::ssize(content)) return mismatch;
  return tensor;
}

// Where `content` lies in the file, if it makes up nearly all of the excerpt, as a weight does. The
// parser does not tell, but any place with the same bytes will do.
std::optional<size_t> Locate(std::string_view content, const FileExcerpt& source) {
  constexpr size_t kMostPlaces = 4096;
  if (source.file == nullptr || source.bytes.size() > content.size() + kMostPlaces) {
    return std::nullopt;
  }
  return source.offset + source.bytes.find(content);
}

}  // namespace

Result<DType> DecodeDType(int type) {
  if (std::in_range<uint8_t>(type) && kAllValues.contains(static_cast<DType>(type))) {
    return static_cast<DType>(type);
  }
  const std::string_view name = proto::DataType_Name(type);
  return InvalidArgument(
      name.empty() ? absl::StrCat("type ", type) : absl::AsciiStrToLower(name.substr(3)),
      " is not a dtype that Weir has");
}

Shape DecodeShape(const proto::TensorShapeProto& message) {
  if (message.unknown_rank()) return Shape::UnknownRank();
  Shape shape;
  for (const proto::TensorShapeProto::Dim& dim : message.dim()) shape.push_back(dim.size());
  return shape;
}

void EncodeShape(const Shape& shape, proto::TensorShapeProto& message) {
  message.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape) message.add_dim()->set_size(size);
}

Result<ConstantPtr> DecodeTensor(proto::TensorProto& message, const FileExcerpt& source) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(message.dtype()));
  const Shape shape = DecodeShape(message.tensor_shape());
  WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));

  const std::string_view content = message.tensor_content();
  if (content.empty()) {
    // A string that repeats is copied by std::string, which has no way to fail but to throw.
    const auto& strings = message.string_val();
    if (dtype == kString && !strings.empty() && shape.num_elements() > strings.size() &&
        strings.rbegin()->size() > size_t{INT32_MAX} / shape.num_elements()) {
      return InvalidArgument("the strings of a ", shape, " tensor would exceed 2 GiB");
    }
    auto kept = std::make_shared<const proto::TensorProto>(std::move(message));
    return Constant::FromRecipe(dtype, shape, [=] { return Expand(*kept, dtype, shape); });
  }

  if (dtype == kString) {
    WEIR_ASSIGN_OR_RETURN(Tensor strings, UnpackStrings(content, shape));
    return Constant::Of(std::move(strings));
  }
  if (size > Constant::kSmallBytes) {
    if (const std::optional<size_t> offset = Locate(content, source)) {
      return source.weights->Read({source.file, *offset, content.size()}, dtype, shape);
    }
  }
  return ConstantOfBytes(content, dtype, shape);
}

void EncodeTensor(const Tensor& tensor, proto::TensorProto& message) {
  message.set_dtype(EncodeDType(tensor.dtype()));
  EncodeShape(tensor.shape(), *message.mutable_tensor_shape());
  if (tensor.dtype() == kString) {
    const auto* strings = static_cast<const std::string*>(tensor.data());
    message.mutable_string_val()->Add(strings, strings + tensor.num_elements());
  } else {
    message.set_tensor_content(
        std::string_view(static_cast<const char*>(tensor.data()), tensor.num_bytes()));
  }
}

}  // namespace weir
