// From a file's bytes to the structs of syntax.h. No other file sees the messages.

#include "weir/formats/onnx/parse/syntax.h"

#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/io/wire_field.h"
#include "weir/formats/onnx/parse/external_data.h"
#include "weir/ops/geometry/axes.h"
#include "weir/proto/onnx.pb.h"

namespace weir::onnx {
namespace {

namespace pb = proto::onnx;
using google::protobuf::Message;

constexpr std::string_view kKind = "an ONNX model";
constexpr size_t kMostBytes = std::numeric_limits<int32_t>::max();  // That protobuf parses at once.

struct Extent {
  size_t offset = 0;
  size_t count = 0;
};

// Where the elements of the tensors are that were left in the file.
using Extents = absl::flat_hash_map<const Message*, Extent>;

// Parses a message in a file, but for the elements of its large tensors.
class Skimmer {
 public:
  explicit Skimmer(const InputFile& file) : file_(file) {}

  Status Merge(Extent extent, Message& message, int depth = 0) {
    constexpr int kDeepest = 100;  // As in protobuf's own parser.
    if (depth > kDeepest) return DamagedOrNot(kKind);
    const size_t end = extent.offset + extent.count;
    size_t unparsed = extent.offset;
    for (size_t offset = extent.offset; offset < end;) {
      WEIR_ASSIGN_OR_RETURN(const WireField field, ReadWireField(file_, offset, kKind));
      const Extent body{offset + field.head, field.body};
      const size_t start = std::exchange(offset, body.offset + body.count);
      if (offset > end) return DamagedOrNot(kKind);
      if (body.count <= Constant::kSmallBytes) continue;
      WEIR_RETURN_IF_ERROR(Parse({unparsed, start - unparsed}, message));
      unparsed = offset;
      if (Message* inner = Inner(message, field.number)) {
        WEIR_RETURN_IF_ERROR(Merge(body, *inner, depth + 1));
      } else if (!HoldsElements(message, field.number) ||
                 !extents_.emplace(&message, body).second) {
        unparsed = start;
      }
    }
    return Parse({unparsed, end - unparsed}, message);
  }

  const Extents& extents() const { return extents_; }

 private:
  // Where a field goes if it is a message.
  static Message* Inner(Message& message, int number) {
    const auto* field = message.GetDescriptor()->FindFieldByNumber(number);
    if (field == nullptr || field->message_type() == nullptr) return nullptr;
    return field->is_repeated() ? message.GetReflection()->AddMessage(&message, field)
                                : message.GetReflection()->MutableMessage(&message, field);
  }

  // A packed list of floats has the same bytes as raw data.
  static bool HoldsElements(const Message& message, int number) {
    return message.GetDescriptor() == pb::TensorProto::descriptor() &&
           (number == pb::TensorProto::kRawDataFieldNumber ||
            number == pb::TensorProto::kFloatDataFieldNumber);
  }

  Status Parse(Extent extent, Message& message) const {
    if (extent.count > kMostBytes) return DamagedOrNot(kKind);
    WEIR_ASSIGN_OR_RETURN(const std::string bytes, file_.Read(extent.offset, extent.count));
    return message.MergeFromString(bytes) ? Status() : DamagedOrNot(kKind);
  }

  const InputFile& file_;
  Extents extents_;
};

// The typed list that holds elements of type T.
template <typename T>
const auto& ListOf(const pb::TensorProto& message) {
  // clang-format off
  if constexpr (std::same_as<T, float>) return message.float_data();
  else if constexpr (std::same_as<T, double>) return message.double_data();
  else if constexpr (std::same_as<T, int64_t>) return message.int64_data();
  else if constexpr (std::same_as<T, uint32_t> || std::same_as<T, uint64_t>) return message.uint64_data();
  else if constexpr (std::same_as<T, std::string>) return message.string_data();
  else return message.int32_data();
  // clang-format on
}

Result<ConstantPtr> ConstantOfList(const pb::TensorProto& message, DType dtype,
                                   const Shape& shape) {
  return VisitDType<kOrdered>(dtype, [&]<typename T>(std::type_identity<T>) -> Result<ConstantPtr> {
    const auto& list = ListOf<T>(message);
    if (list.size() != shape.num_elements()) {
      return InvalidArgument("it is ", dtype, shape, " but has ", Counted(list.size(), "element"));
    }
    WEIR_ASSIGN_OR_RETURN(Tensor tensor, Allocate(HostMemory(), dtype, shape));
    std::ranges::transform(list, static_cast<T*>(tensor.mutable_data()), [](const auto& item) {
      if constexpr (kHalves.contains(kDTypeOf<T>)) {
        return std::bit_cast<T>(static_cast<uint16_t>(item));
      } else {
        return static_cast<T>(item);
      }
    });
    return Constant::Of(std::move(tensor));
  });
}

Result<Shape> ShapeOfDims(std::span<const int64_t> dims) {
  if (dims.size() > kMaxRank) return InvalidArgument("it has ", dims.size(), " axes");
  return ToShape("its shape", dims);
}

// `indices` has a position among all the elements, or a row of subscripts, for each value.
Result<Tensor> Densify(const Constant& values, const Constant& indices, const Shape& shape) {
  const int64_t count = values.shape().num_elements();
  const Shape sizes = indices.shape().rank() == 1 ? Shape{shape.num_elements()} : shape;
  if (values.dtype() == kString || indices.dtype() != kInt64 ||
      indices.shape().num_elements() != count * sizes.rank()) {
    return InvalidArgument("its indices do not go with its values");
  }
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> from, values.Load());
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> places, indices.Load());
  Tensor dense = Tensor::Zeros(values.dtype(), shape);
  WEIR_RETURN_IF_ERROR(dense.status());
  const auto* index = static_cast<const int64_t*>(places->data());
  const size_t width = SizeOf(values.dtype());
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size) return InvalidArgument("it has no place ", *index);
      position = position * size + *index++;
    }
    std::memcpy(static_cast<char*>(dense.mutable_data()) + position * width,
                static_cast<const char*>(from->data()) + i * width, width);
  }
  return dense;
}

// The first of each two is in the low half of their byte.
Result<Tensor> Unpaired(const Constant& pairs, DType dtype, const Shape& shape) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> loaded, pairs.Load());
  WEIR_ASSIGN_OR_RETURN(Tensor bytes, Allocate(HostMemory(), dtype, shape));
  const auto* from = static_cast<const uint8_t*>(loaded->data());
  auto* to = static_cast<uint8_t*>(bytes.mutable_data());
  const int sign = dtype == kInt8 ? 8 : 0;
  for (int64_t i = 0, count = shape.num_elements(); i < count; ++i)
    to[i] = ((from[i / 2] >> i % 2 * 4 & 0xf) ^ sign) - sign;
  return bytes;
}

Declaration Declare(std::string_view name, const pb::TypeProto& type) {
  if (type.has_optional_type()) return Declare(name, type.optional_type().elem_type());
  Declaration declaration{.name = std::string(name)};
  if (type.has_sequence_type()) {
    declaration = Declare(name, type.sequence_type().elem_type());
    if (std::exchange(declaration.sequence, true)) declaration.dtype = Unimplemented("sequences");
  } else if (type.has_tensor_type()) {
    const pb::TypeProto::Tensor& tensor = type.tensor_type();
    if (tensor.elem_type() != 0) declaration.dtype = DTypeNumbered(tensor.elem_type());
    if (const std::optional<DType> byte = ByteForNibble(tensor.elem_type())) {
      declaration.dtype = *byte;
      declaration.nibbles = true;
    }
    if (!tensor.has_shape() || tensor.shape().dim_size() > kMaxRank) return declaration;
    declaration.shape = {};
    for (const pb::TensorShapeProto::Dimension& dim : tensor.shape().dim()) {
      declaration.shape.push_back(dim.has_dim_value() ? std::max(dim.dim_value(), kAny) : kAny);
      declaration.size_names.push_back(dim.dim_param());
    }
  }
  return declaration;
}

std::vector<Declaration> Declare(
    const google::protobuf::RepeatedPtrField<pb::ValueInfoProto>& all) {
  std::vector<Declaration> declarations;
  for (const auto& value : all) declarations.push_back(Declare(value.name(), value.type()));
  return declarations;
}

bool IsStandard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string QualifiedName(std::string_view domain, std::string_view op) {
  return IsStandard(domain) ? std::string(op) : absl::StrCat(domain, ".", op);
}

int64_t StandardOpset(const google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& imports,
                      int64_t fallback) {
  for (const pb::OperatorSetIdProto& opset : imports) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return fallback;
}

Header HeaderOf(const pb::ModelProto& model) {
  Header header{.producer = model.producer_name(),
                .producer_version = model.producer_version(),
                .ir_version = model.ir_version(),
                .domain = model.domain(),
                .version = model.model_version(),
                .description = model.doc_string(),
                .graph_name = model.graph().name(),
                .graph_description = model.graph().doc_string()};
  for (const pb::OperatorSetIdProto& id : model.opset_import())
    header.opsets.emplace_back(IsStandard(id.domain()) ? "ai.onnx" : id.domain(), id.version());
  for (const auto& entry : model.metadata_props())
    header.entries.emplace_back(entry.key(), entry.value());
  return header;
}

// A dtype that Weir lacks matters only to a run that needs the tensor. Any other error is damage.
Status CheckUndamaged(const Result<ConstantPtr>& tensor, std::string_view name) {
  if (tensor.status().code() == StatusCode::kUnimplemented) return {};
  return tensor.status().WithContext(absl::StrCat("the tensor '", name, "'"));
}

class Decoder {
 public:
  Decoder(std::shared_ptr<const InputFile> file, const Extents& extents, WeightReader& weights)
      : file_(std::move(file)),
        extents_(extents),
        weights_(weights),
        external_(file_ ? file_->path() : "", weights) {}

  Result<Model> Decode(pb::ModelProto& message) {
    if (!message.has_graph()) return DamagedOrNot(kKind);
    Model model{.opset = StandardOpset(message.opset_import(), 0), .header = HeaderOf(message)};
    // A file that was cut off between two fields parses, but this list follows the graph.
    if (message.opset_import().empty()) {
      return InvalidArgument("it names no opset, so it is truncated or is not ", kKind);
    }
    WEIR_ASSIGN_OR_RETURN(model.graph, Decode(*message.mutable_graph()));
    for (pb::FunctionProto& from : *message.mutable_functions()) {
      LocalFunction function{.opset = StandardOpset(from.opset_import(), model.opset)};
      for (const std::string& name : from.input()) function.body.inputs.push_back({name});
      for (const std::string& name : from.output()) function.body.outputs.push_back({name});
      WEIR_ASSIGN_OR_RETURN(function.defaults, Decode(*from.mutable_attribute_proto()));
      WEIR_ASSIGN_OR_RETURN(function.body.statements, Decode(*from.mutable_node()));
      model.functions.emplace(std::pair(QualifiedName(from.domain(), from.name()), from.overload()),
                              std::move(function));
    }
    model.nibbles = std::move(nibbles_);
    return model;
  }

 private:
  Result<Body> Decode(pb::GraphProto& message) {
    Body body{Declare(message.input()), Declare(message.output()), Declare(message.value_info())};
    for (pb::TensorProto& tensor : *message.mutable_initializer()) {
      body.initializers.push_back({tensor.name(), Decode(tensor)});
      WEIR_RETURN_IF_ERROR(CheckUndamaged(body.initializers.back().value, tensor.name()));
    }
    for (pb::SparseTensorProto& tensor : *message.mutable_sparse_initializer()) {
      body.initializers.push_back({tensor.values().name(), Decode(tensor)});
      WEIR_RETURN_IF_ERROR(CheckUndamaged(body.initializers.back().value, tensor.values().name()));
    }
    WEIR_ASSIGN_OR_RETURN(body.statements, Decode(*message.mutable_node()));
    return body;
  }

  Result<std::vector<Statement>> Decode(google::protobuf::RepeatedPtrField<pb::NodeProto>& nodes) {
    std::vector<Statement> statements;
    for (pb::NodeProto& node : nodes) {
      Result<Attributes> attributes = Decode(*node.mutable_attribute());
      if (!attributes.ok()) {
        return attributes.status().WithContext(
            absl::StrCat(node.op_type(), " '", node.name(), "'"));
      }
      statements.push_back({.name = node.name(),
                            .op = QualifiedName(node.domain(), node.op_type()),
                            .overload = node.overload(),
                            .inputs = {node.input().begin(), node.input().end()},
                            .outputs = {node.output().begin(), node.output().end()},
                            .attributes = *std::move(attributes)});
    }
    return statements;
  }

  Result<Attributes> Decode(google::protobuf::RepeatedPtrField<pb::AttributeProto>& messages) {
    Attributes attributes;
    for (pb::AttributeProto& message : messages) {
      WEIR_ASSIGN_OR_RETURN(attributes[message.name()], Decode(message));
    }
    return attributes;
  }

  Result<Attribute> Decode(pb::AttributeProto& message) {
    using Proto = pb::AttributeProto;
    if (!message.ref_attr_name().empty()) return Reference{message.ref_attr_name()};
    const auto tensor = [&](const Result<ConstantPtr>& value) -> Result<Attribute> {
      WEIR_RETURN_IF_ERROR(CheckUndamaged(value, message.name()));
      return value.ok() ? Attr(*value)
                        : OpaqueAttr{.reason = std::string(value.status().message())};
    };
    const auto list = []<typename List>(const List& items) {
      return Attr(std::vector<typename List::value_type>(items.begin(), items.end()));
    };
    // clang-format off
    switch (message.type()) {
      case Proto::FLOAT:         return Attr(message.f());
      case Proto::INT:           return Attr(message.i());
      case Proto::STRING:        return Attr(message.s());
      case Proto::FLOATS:        return list(message.floats());
      case Proto::INTS:          return list(message.ints());
      case Proto::STRINGS:       return list(message.strings());
      case Proto::TENSOR:        return tensor(Decode(*message.mutable_t()));
      case Proto::SPARSE_TENSOR: return tensor(Decode(*message.mutable_sparse_tensor()));
      case Proto::TYPE_PROTO:    return Declare("", message.tp());
      case Proto::GRAPH:         break;
      default:                   return Attr(OpaqueAttr{.reason = "an unknown kind of value"});
    }
    // clang-format on
    WEIR_ASSIGN_OR_RETURN(Body body, Decode(*message.mutable_g()));
    return std::make_shared<const Body>(std::move(body));
  }

  // It takes the raw data out of the message, so that a model's weights are not held twice.
  Result<ConstantPtr> Decode(pb::TensorProto& message) {
    const std::optional<DType> byte = ByteForNibble(message.data_type());
    WEIR_ASSIGN_OR_RETURN(const DType dtype, byte ? *byte : DTypeNumbered(message.data_type()));
    WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeOfDims(message.dims()));
    WEIR_RETURN_IF_ERROR(ByteSize(dtype, shape).status());
    if (!byte) return Elements(message, dtype, shape);
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr pairs,
                          Elements(message, kUInt8, {(shape.num_elements() + 1) / 2}));
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr nibbles, Constant::FromRecipe(dtype, shape, [=] {
                            return Unpaired(*pairs, dtype, shape);
                          }));
    return *nibbles_.insert(nibbles).first;
  }

  Result<ConstantPtr> Elements(pb::TensorProto& message, DType dtype, const Shape& shape) {
    if (dtype == kString) return ConstantOfList(message, dtype, shape);
    if (message.data_location() == pb::TensorProto::EXTERNAL) {
      std::map<std::string, std::string> entries;
      for (const auto& entry : message.external_data()) entries[entry.key()] = entry.value();
      return external_.Read(entries, dtype, shape);
    }
    if (const auto found = extents_.find(&message); found != extents_.end()) {
      return weights_.Read({file_, found->second.offset, found->second.count}, dtype, shape);
    }
    if (message.raw_data().empty()) return ConstantOfList(message, dtype, shape);
    return ConstantOfBytes(std::string(std::move(*message.mutable_raw_data())), dtype, shape);
  }

  Result<ConstantPtr> Decode(pb::SparseTensorProto& message) {
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr values, Decode(*message.mutable_values()));
    WEIR_ASSIGN_OR_RETURN(const ConstantPtr indices, Decode(*message.mutable_indices()));
    WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeOfDims(message.dims()));
    return Constant::FromRecipe(values->dtype(), shape,
                                [=] { return Densify(*values, *indices, shape); });
  }

  const std::shared_ptr<const InputFile> file_;
  const Extents& extents_;
  WeightReader& weights_;
  ExternalData external_;
  std::set<ConstantPtr> nibbles_;
};

}  // namespace

Result<DType> DTypeNumbered(int64_t number) {
  // From the number 14 on. The empty one is in Weir's table.
  static constexpr std::string_view kMissing[] = {
      "complex64",  "complex128",     "",      "float8e4m3fn", "float8e4m3fnuz",
      "float8e5m2", "float8e5m2fnuz", "uint4", "int4",         "float4e2m1",
      "float8e8m0", "uint2",          "int2",  "float6e2m3",   "float6e3m2"};
  if (number < 1) return InvalidArgument("there is no dtype with the number ", number);
  if (number >= 14 + std::ssize(kMissing)) return Unimplemented("dtype ", number);
  if (const DTypeRow* row = FindDType(&DTypeRow::onnx, static_cast<int>(number))) return row->dtype;
  return Unimplemented(kMissing[number - 14]);
}

std::optional<DType> ByteForNibble(int64_t number) {
  constexpr int64_t kUInt4 = 21, kInt4 = 22;
  if (number != kUInt4 && number != kInt4) return std::nullopt;
  return number == kInt4 ? kInt8 : kUInt8;
}

Result<Model> ReadModel(const std::shared_ptr<const InputFile>& file, WeightReader& weights) {
  pb::ModelProto message;
  Skimmer skimmer(*file);
  WEIR_RETURN_IF_ERROR(skimmer.Merge({0, file->size()}, message));
  return Decoder(file, skimmer.extents(), weights).Decode(message);
}

Result<Model> ReadModel(std::string_view bytes) {
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(bytes));
  pb::ModelProto message;
  if (bytes.size() > kMostBytes || !message.ParseFromString(bytes)) return DamagedOrNot(kKind);
  WeightReader weights;
  return Decoder(nullptr, {}, weights).Decode(message);
}

}  // namespace weir::onnx
