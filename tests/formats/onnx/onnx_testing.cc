#include "weir/tests/formats/onnx/onnx_testing.h"

#include <fstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
#include "weir/core/dtype_table.h"
#include "weir/proto/onnx.pb.h"

namespace weir::onnx_text {
namespace {

using absl::StrCat;

int NumberOf(DType dtype) { return RowOf(dtype).onnx; }

std::vector<std::string_view> Words(std::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

std::string Typed(std::string_view field, std::string_view name, DType dtype,
                  std::string_view sizes) {
  std::string shape;
  for (const std::string_view size : Words(sizes)) {
    shape += absl::ascii_isdigit(size[0]) ? StrCat("dim { dim_value: ", size, " } ")
                                          : StrCat("dim { dim_param: '", size, "' } ");
  }
  return StrCat(field, " { name: '", name, "' type { tensor_type { elem_type: ", NumberOf(dtype),
                " shape { ", shape, "} } } } ");
}

std::string Attribute(std::string_view name, std::string_view type, std::string_view value) {
  return StrCat("attribute { name: '", name, "' type: ", type, " ", value, " } ");
}

proto::onnx::ModelProto Parsed(const std::string& text) {
  proto::onnx::ModelProto model;
  if (!google::protobuf::TextFormat::ParseFromString(text, &model))
    throw std::invalid_argument(text);
  return model;
}

}  // namespace

std::string In(std::string_view name, DType dtype, std::string_view sizes) {
  return Typed("input", name, dtype, sizes);
}

std::string Declared(std::string_view name, DType dtype, std::string_view sizes) {
  return Typed("value_info", name, dtype, sizes);
}

std::string Out(std::string_view names) {
  std::string text;
  for (const std::string_view name : Words(names)) text += StrCat("output { name: '", name, "' } ");
  return text;
}

std::string Weight(std::string_view name, const Tensor& value) {
  const std::string_view bytes(static_cast<const char*>(value.data()), value.num_bytes());
  return StrCat("initializer { name: '", name, "' data_type: ", NumberOf(value.dtype()), " dims: [",
                absl::StrJoin(value.shape(), ","), "] raw_data: '", absl::CEscape(bytes), "' } ");
}

std::string Ints(std::string_view name, const std::vector<int64_t>& vector) {
  return Weight(name, Tensor::Of(vector, {std::ssize(vector)}));
}

std::string Int(std::string_view name, int64_t scalar) {
  return Weight(name, Tensor::Scalar(scalar));
}

std::string Op(std::string_view outputs, std::string_view op, std::string_view inputs,
               std::string_view fields) {
  std::string text = StrCat("node { op_type: '", op, "' ");
  for (const std::string_view name : Words(inputs))
    text += StrCat("input: '", name == "-" ? "" : name, "' ");
  for (const std::string_view name : Words(outputs)) text += StrCat("output: '", name, "' ");
  return StrCat(text, fields, " } ");
}

std::string Attr(std::string_view name, int64_t value) {
  return Attribute(name, "INT", StrCat("i: ", value));
}

std::string ListAttr(std::string_view name, const std::vector<int64_t>& values) {
  return Attribute(name, "INTS", StrCat("ints: [", absl::StrJoin(values, ","), "]"));
}

std::string TextAttr(std::string_view name, std::string_view value) {
  return Attribute(name, "STRING", StrCat("s: '", value, "'"));
}

std::string GraphAttr(std::string_view name, std::string_view graph) {
  return Attribute(name, "GRAPH", StrCat("g { ", graph, "}"));
}

std::string Serialized(std::string_view graph, int opset, std::string_view fields) {
  return Parsed(StrCat("graph { ", graph, " } opset_import { version: ", opset, " } ", fields))
      .SerializeAsString();
}

Result<Graph> Loaded(std::string_view graph, int opset, std::string_view fields) {
  return LoadFromBytes(Serialized(graph, opset, fields), GraphFormat::kOnnx);
}

std::string Case::Model(Feeds feeds) const {
  proto::onnx::ModelProto model = Parsed(text);
  for (proto::onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    const bool symbolic = feeds == Feeds::kFirstWithSymbolicSizes;
    if (feeds == Feeds::kNone || !tensor.name().starts_with(symbolic ? "in0" : "in")) continue;
    proto::onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(tensor.name());
    tensor.set_name("for_" + input.name());
    proto::onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    proto::onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const int64_t size : tensor.dims()) {
      symbolic ? shape.add_dim()->set_dim_param("n") : shape.add_dim()->set_dim_value(size);
    }
  }
  return model.SerializeAsString();
}

std::vector<Case> ReadCases() {
  std::ifstream file("tests/formats/onnx/cases.txt");
  std::vector<Case> cases;
  for (std::string name, text; std::getline(file, name, '\t') && std::getline(file, text);) {
    const std::pair<std::string, std::string> words = absl::StrSplit(name, absl::MaxSplits(' ', 1));
    cases.push_back({words.first, words.second, text});
  }
  return cases;
}

}  // namespace weir::onnx_text
