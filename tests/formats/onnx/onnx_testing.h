// ONNX models as text. Each function gives a piece of a message in protobuf's text format.

#ifndef WEIR_TESTS_FORMATS_ONNX_ONNX_TESTING_H_
#define WEIR_TESTS_FORMATS_ONNX_ONNX_TESTING_H_

#include <string>
#include <string_view>
#include <vector>

#include "weir/weir.h"

namespace weir::onnx_text {

// The fields of a graph. Names are separated by spaces, and "-" leaves one out. A size is a number
// or a symbol.
std::string In(std::string_view name, DType dtype, std::string_view sizes);
std::string Out(std::string_view names);
std::string Declared(std::string_view name, DType dtype, std::string_view sizes);
std::string Weight(std::string_view name, const Tensor& value);
std::string Ints(std::string_view name, const std::vector<int64_t>& vector);
std::string Int(std::string_view name, int64_t scalar);
std::string Op(std::string_view outputs, std::string_view op, std::string_view inputs,
               std::string_view fields = "");

// The fields of a node.
std::string Attr(std::string_view name, int64_t value);
std::string ListAttr(std::string_view name, const std::vector<int64_t>& values);
std::string TextAttr(std::string_view name, std::string_view value);
std::string GraphAttr(std::string_view name, std::string_view graph);

// The bytes of a model. `fields` are further ones of its own, such as functions.
std::string Serialized(std::string_view graph, int opset = 18, std::string_view fields = "");

Result<Graph> Loaded(std::string_view graph, int opset = 18, std::string_view fields = "");

// One of the lines of cases.txt.
struct Case {
  std::string op, notes, text;

  enum class Feeds : uint8_t { kNone, kFirstWithSymbolicSizes, kAll };

  // The bytes of the model, with some of its initialisers as inputs.
  std::string Model(Feeds feeds) const;
};

std::vector<Case> ReadCases();

}  // namespace weir::onnx_text

#endif  // WEIR_TESTS_FORMATS_ONNX_ONNX_TESTING_H_
