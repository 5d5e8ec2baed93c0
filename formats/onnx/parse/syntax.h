// An ONNX model as plain data, with no trace of protobuf.

#ifndef WEIR_FORMATS_ONNX_PARSE_SYNTAX_H_
#define WEIR_FORMATS_ONNX_PARSE_SYNTAX_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weir/formats/io/stored_constant.h"
#include "weir/graph/attrs.h"

namespace weir::onnx {

// The dtype with this number in ONNX. The error for one that Weir lacks is Unimplemented, and its
// message is only the name, such as "float8e5m2".
Result<DType> DTypeNumbered(int64_t number);

// Weir keeps an int4 in an int8, and a uint4 in a uint8. This gives that, for those two numbers.
std::optional<DType> ByteForNibble(int64_t number);

// What the model says of a value. The dtype and the shape of a sequence are those of its items.
struct Declaration {
  std::string name;
  Result<DType> dtype = kUnknownDType;
  Shape shape = Shape::UnknownRank();
  bool sequence = false;
  std::vector<std::string> size_names;  // For each axis, such as "batch", or "" for none.
  bool nibbles = false;
};

struct Body;

// In a function, an attribute that has the value of the caller's attribute with this name.
struct Reference {
  std::string name;
};

// A tensor whose dtype Weir lacks is an OpaqueAttr, with the dtype's name as its reason.
using Attribute = std::variant<Attr, std::shared_ptr<const Body>, Declaration, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Statement {
  std::string name;
  std::string op;  // With its domain unless that is the standard one: "com.microsoft.Gelu".
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct Initializer {
  std::string name;
  Result<ConstantPtr> value;  // An error is that of DTypeNumbered.
};

// A graph, a subgraph or the inside of a function.
struct Body {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> others;
  std::vector<Initializer> initializers;
  std::vector<Statement> statements;
};

struct LocalFunction {
  Body body;
  Attributes defaults;
  int64_t opset = 0;
};

// What a model says of itself. None of it bears on a run.
struct Header {
  std::string producer;
  std::string producer_version;
  int64_t ir_version = 0;
  std::vector<std::pair<std::string, int64_t>> opsets;  // By domain.
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::vector<std::pair<std::string, std::string>> entries;  // The model's own.
};

struct Model {
  Body graph;
  int64_t opset = 0;                                                       // Of the standard ops.
  std::map<std::pair<std::string, std::string>, LocalFunction> functions;  // By op and overload.
  std::set<ConstantPtr> nibbles;  // The tensors of 4-bit integers.
  Header header;
};

Result<Model> ReadModel(const std::shared_ptr<const InputFile>& file, WeightReader& weights);
Result<Model> ReadModel(std::string_view bytes);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_PARSE_SYNTAX_H_
