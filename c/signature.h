// An op's schema in TensorFlow's form, which the C API shows and fills nodes in from.

#ifndef WEIR_C_SIGNATURE_H_
#define WEIR_C_SIGNATURE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorflow/c/tf_attrtype.h"
#include "weir/core/status.h"
#include "weir/proto/graph.pb.h"

namespace weir::c_api {

using Arguments = google::protobuf::RepeatedPtrField<proto::OpDef::ArgDef>;

// That of an output of an op with no signature.
inline constexpr int kUnknownType = 0;

// The type without its mark of a reference.
int BaseType(int type);
std::string TypeName(int type);

// Null if there is none.
const proto::OpDef* FindSignature(std::string_view op);

struct AttrKind {
  TF_AttrType type;
  bool is_list;

  friend bool operator==(const AttrKind&, const AttrKind&) = default;
};

// None for an empty list, and for an attribute that the signature lacks.
std::optional<AttrKind> KindOf(const proto::AttrValue& value);
std::optional<AttrKind> DeclaredKind(const proto::OpDef& signature, std::string_view attr);

bool HasKind(const proto::AttrValue& value, AttrKind kind);
std::string KindName(AttrKind kind);  // "int" or "list(int)".

// Some consecutive inputs that were added as a list.
struct InputList {
  int first;
  int count;
};

// Sets the attributes, such as T and N, that the node lacks and that follow from its inputs so
// far.
void InferAttrs(const proto::OpDef& signature, std::span<const int> input_types,
                std::span<const InputList> lists, proto::NodeDef& node);

// Adds the defaults, and checks that the node then has each attribute, with the right kind.
Status CompleteAttrs(const proto::OpDef& signature, proto::NodeDef& node);

// The type of each tensor that these arguments of the node stand for.
Result<std::vector<int>> TypesOf(const Arguments& arguments, const proto::NodeDef& node);

// How many tensors the argument with this name stands for.
Result<int> LengthOf(const Arguments& arguments, std::string_view name, const proto::NodeDef& node);

// A reference will do for a value, and an unknown type for any.
Status CheckInputTypes(std::span<const int> wanted, std::span<const int> given);

}  // namespace weir::c_api

#endif  // WEIR_C_SIGNATURE_H_
