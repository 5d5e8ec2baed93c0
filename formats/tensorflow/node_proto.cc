#include "weir/formats/tensorflow/node_proto.h"

#include <variant>

#include "weir/core/errors.h"
#include "weir/graph/function.h"
#include "weir/graph/hints.h"

namespace weir {
namespace {

using proto::AttrValue;

constexpr std::string_view kVocabularyOp = "InitializeTableFromTextFileV2";

template <typename T>
Result<Attr> ToAttr(const Result<T>& value) {
  if (!value.ok()) return value.status();
  return Attr(*value);
}

Result<Attr> DecodeList(const AttrValue::ListValue& list) {
  if (!list.b().empty() || !list.tensor().empty() || !list.func().empty()) {
    return InvalidArgument("it is a list of bools, tensors or functions");
  }
  if (!list.s().empty()) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (!list.f().empty()) return std::vector<float>(list.f().begin(), list.f().end());
  if (!list.type().empty()) {
    std::vector<DType> dtypes;
    for (const int type : list.type()) {
      WEIR_ASSIGN_OR_RETURN(dtypes.emplace_back(), DecodeDType(type));
    }
    return dtypes;
  }
  if (!list.shape().empty()) {
    std::vector<Shape> shapes;
    for (const proto::TensorShapeProto& shape : list.shape()) shapes.push_back(DecodeShape(shape));
    return shapes;
  }
  return std::vector<int64_t>(list.i().begin(), list.i().end());
}

Result<Attr> DecodeAttr(AttrValue& value, const FileExcerpt& source) {
  // clang-format off
  switch (value.value_case()) {
    case AttrValue::kList:   return DecodeList(value.list());
    case AttrValue::kS:      return Attr(value.s());
    case AttrValue::kI:      return Attr(value.i());
    case AttrValue::kF:      return Attr(value.f());
    case AttrValue::kB:      return Attr(value.b());
    case AttrValue::kType:   return ToAttr(DecodeDType(value.type()));
    case AttrValue::kShape:  return Attr(DecodeShape(value.shape()));
    case AttrValue::kTensor: return ToAttr(DecodeTensor(*value.mutable_tensor(), source));
    case AttrValue::kFunc:   return InvalidArgument("it is a function");
    default:                 return InvalidArgument("it has no value");
  }
  // clang-format on
}

struct AttrEncoder {
  void operator()(int64_t value) { message.set_i(value); }
  void operator()(float value) { message.set_f(value); }
  void operator()(bool value) { message.set_b(value); }
  void operator()(const std::string& value) { message.set_s(value); }
  void operator()(DType value) { message.set_type(EncodeDType(value)); }
  void operator()(const Shape& value) { EncodeShape(value, *message.mutable_shape()); }
  void operator()(const FunctionPtr& value) { message.mutable_func()->set_name(value->name); }
  void operator()(const OpaqueAttr& value) {
    if (!message.ParseFromString(value.bytes))
      status = Internal("an attribute is not an AttrValue");
  }
  void operator()(const ConstantPtr& value) {
    const Result<std::shared_ptr<const Tensor>> tensor = value->Load();
    if (tensor.ok()) EncodeTensor(**tensor, *message.mutable_tensor());
    status = tensor.status();
  }
  template <typename T>
  void operator()(const std::vector<T>& items) {
    AttrValue::ListValue& list = *message.mutable_list();
    for (const T& item : items) Append(list, item);
  }

  static void Append(AttrValue::ListValue& list, int64_t item) { list.add_i(item); }
  static void Append(AttrValue::ListValue& list, float item) { list.add_f(item); }
  static void Append(AttrValue::ListValue& list, const std::string& item) { list.add_s(item); }
  static void Append(AttrValue::ListValue& list, DType item) { list.add_type(EncodeDType(item)); }
  static void Append(AttrValue::ListValue& list, const FunctionPtr& item) {
    list.add_func()->set_name(item->name);
  }
  static void Append(AttrValue::ListValue& list, const Shape& item) {
    EncodeShape(item, *list.add_shape());
  }

  AttrValue& message;
  Status status;
};

}  // namespace

NodeRecord DecodeNode(proto::NodeDef message, const FileExcerpt& source) {
  NodeRecord node = {.name = message.name(),
                     .op = message.op(),
                     .inputs = {message.input().begin(), message.input().end()},
                     .device = message.device()};
  for (auto& [name, value] : *message.mutable_attr()) {
    Result<Attr> attr = DecodeAttr(value, source);
    node.attrs.emplace(name, attr.ok() ? *std::move(attr)
                                       : OpaqueAttr{value.SerializeAsString(),
                                                    std::string(attr.status().message())});
  }
  if (node.op == "ReadFile" || node.op == "WriteFile" || node.op == kVocabularyOp)
    node.attrs[std::string(kModelPathHint)] = std::string();
  return node;
}

void AllowAssets(std::span<NodeRecord> nodes, const std::filesystem::path& model) {
  std::error_code error;  // The path is then empty, which allows nothing.
  for (NodeRecord& node : nodes) {
    if (node.op == kVocabularyOp)
      node.attrs[std::string(kModelPathHint)] =
          std::filesystem::absolute(model, error).lexically_normal().native();
  }
}

void AllowAnyFile(NodeRecord& node) { node.attrs.erase(std::string(kModelPathHint)); }

Status EncodeNode(const NodeRecord& node, proto::NodeDef& message) {
  message.set_name(node.name);
  message.set_op(node.op);
  message.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  message.set_device(node.device);
  for (const auto& [name, attr] : node.attrs) {
    if (name == kModelPathHint) continue;
    AttrEncoder encoder{(*message.mutable_attr())[name]};
    std::visit(encoder, attr);
    WEIR_RETURN_IF_ERROR(encoder.status);
  }
  return {};
}

}  // namespace weir
