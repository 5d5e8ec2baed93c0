#include "weir/formats/onnx/write/save.h"

#include "absl/strings/str_cat.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/onnx/write/translate.h"
#include "weir/proto/onnx.pb.h"

namespace weir::onnx::write {
namespace {

namespace pb = proto::onnx;

constexpr int64_t kIrVersion = 8;  // The first that has kOpset.

// In a subgraph it has no shape, and a list has no type either: both follow from the node's inputs.
void EncodePort(const Port& port, bool with_shape, pb::ValueInfoProto& message) {
  message.set_name(port.name);
  if (port.type.dtype == kVariant) return;
  pb::TypeProto::Tensor& tensor = *message.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(RowOf(port.type.dtype).onnx);
  if (!port.type.shape.has_rank() || (!with_shape && port.type.shape.rank() > 0)) return;
  pb::TensorShapeProto& shape = *tensor.mutable_shape();
  for (size_t axis = 0; const int64_t size : port.type.shape) {
    pb::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (size != kAny) dimension.set_dim_value(size);
    if (size == kAny && axis < port.size_names.size() && !port.size_names[axis].empty())
      dimension.set_dim_param(port.size_names[axis]);
    ++axis;
  }
}

void EncodeSteps(const Steps& graph, const std::string& name, bool outermost,
                 pb::GraphProto& message);

struct AttributeEncoder {
  void operator()(int64_t value) const { As(pb::AttributeProto::INT).set_i(value); }
  void operator()(float value) const { As(pb::AttributeProto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { As(pb::AttributeProto::STRING).set_s(value); }
  void operator()(const Ints& list) const {
    As(pb::AttributeProto::INTS).mutable_ints()->Add(list.begin(), list.end());
  }
  void operator()(const std::vector<float>& list) const {
    As(pb::AttributeProto::FLOATS).mutable_floats()->Add(list.begin(), list.end());
  }
  void operator()(const Names& list) const {
    As(pb::AttributeProto::STRINGS).mutable_strings()->Add(list.begin(), list.end());
  }
  void operator()(const std::shared_ptr<Steps>& graph) const {
    EncodeSteps(*graph, message.name(), false, *As(pb::AttributeProto::GRAPH).mutable_g());
  }

  pb::AttributeProto& As(pb::AttributeProto::AttributeType type) const {
    message.set_type(type);
    return message;
  }

  pb::AttributeProto& message;
};

void EncodeSteps(const Steps& graph, const std::string& name, bool outermost,
                 pb::GraphProto& message) {
  message.set_name(name);
  for (const Port& input : graph.inputs) EncodePort(input, outermost, *message.add_input());
  for (const Port& output : graph.outputs) EncodePort(output, outermost, *message.add_output());
  for (const Step& step : graph.steps) {
    pb::NodeProto& node = *message.add_node();
    node.set_op_type(step.op);
    node.set_name(step.name);
    node.mutable_input()->Add(step.inputs.begin(), step.inputs.end());
    node.mutable_output()->Add(step.outputs.begin(), step.outputs.end());
    for (const auto& [key, value] : step.attributes) {
      pb::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(key);
      std::visit(AttributeEncoder{attribute}, value);
    }
  }
}

// The weights that lie beside a model.
struct DataFile {
  void Add(std::shared_ptr<const Tensor> value, std::string_view bytes, pb::TensorProto& message) {
    // A reader can then map each tensor.
    static constexpr char kPage[4096] = {};
    size += pieces.emplace_back(kPage, -size % sizeof(kPage)).size();
    message.set_data_location(pb::TensorProto::EXTERNAL);
    for (const auto& [key, text] : {std::pair("location", name),
                                    {"offset", absl::StrCat(size)},
                                    {"length", absl::StrCat(bytes.size())}}) {
      pb::StringStringEntryProto& entry = *message.add_external_data();
      entry.set_key(key);
      entry.set_value(text);
    }
    size += pieces.emplace_back(bytes).size();
    owners.push_back(std::move(value));
  }

  std::string name;
  size_t size = 0;
  std::vector<std::string_view> pieces;
  std::vector<std::shared_ptr<const Tensor>> owners;
};

size_t WeightBytes(const Model& model) {
  size_t bytes = 0;
  for (const auto& [name, constant] : model.initializers)
    bytes += constant->shape().num_elements() * SizeOf(constant->dtype());
  return bytes;
}

Result<std::string> EncodeModel(const Model& model, DataFile* data) {
  pb::ModelProto message;
  message.set_ir_version(kIrVersion);
  message.set_producer_name("Weir");
  message.add_opset_import()->set_version(kOpset);
  EncodeSteps(model.graph, "main", true, *message.mutable_graph());
  for (const auto& [name, constant] : model.initializers) {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, constant->Load());
    pb::TensorProto& tensor = *message.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(RowOf(value->dtype()).onnx);
    tensor.mutable_dims()->Add(value->shape().begin(), value->shape().end());
    const std::string_view bytes(static_cast<const char*>(value->data()), value->num_bytes());
    if (value->dtype() == kString) {
      const std::span strings(static_cast<const std::string*>(value->data()),
                              value->num_elements());
      tensor.mutable_string_data()->Add(strings.begin(), strings.end());
    } else if (data != nullptr && bytes.size() > Constant::kSmallBytes) {
      data->Add(value, bytes, tensor);
    } else {
      tensor.set_raw_data(bytes);
    }
  }
  if (message.ByteSizeLong() >= size_t{2} << 30)
    return InvalidArgument(
        "it would take 2 GiB or more. Save it to a file, which can have its weights beside it.");
  return message.SerializeAsString();
}

}  // namespace

Result<std::string> SaveBytes(const Graph& graph, const Backend& backend) {
  WEIR_ASSIGN_OR_RETURN(const Model model, Translate(graph, backend));
  return EncodeModel(model, nullptr);
}

Status SaveFile(const Graph& graph, const std::filesystem::path& path, const Backend& backend,
                size_t most_inline_bytes) {
  WEIR_ASSIGN_OR_RETURN(const Model model, Translate(graph, backend));
  DataFile data = {path.filename().native() + ".data"};
  WEIR_ASSIGN_OR_RETURN(
      const std::string bytes,
      EncodeModel(model, WeightBytes(model) > most_inline_bytes ? &data : nullptr));
  if (data.size > 0)
    WEIR_RETURN_IF_ERROR(
        WriteFile(path.parent_path() / data.name, data.pieces).WithContext(data.name));
  return WriteFile(path, {{bytes}});
}

}  // namespace weir::onnx::write
