#include "weir/c/signature.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "tensorflow/c/c_api.h"
#include "weir/built_in.h"
#include "weir/c/buffer.h"
#include "weir/c/status.h"
#include "weir/formats/tensorflow/node_proto.h"
#include "weir/formats/tensorflow/tensor_proto.h"
#include "weir/proto/c_api.pb.h"

namespace weir::c_api {
namespace {

using proto::AttrValue;
using ArgDef = proto::OpDef::ArgDef;

constexpr int kReference = 100;

// So that an attribute cannot ask for any amount of memory.
constexpr int kLongestList = 1 << 20;

// In the order of TF_AttrType.
constexpr std::string_view kKindNames[] = {"string", "int",    "float",       "bool", "type",
                                           "shape",  "tensor", "placeholder", "func"};

// Calls, which are inlined, and the ops around a saver.
constexpr std::string_view kCall =
    "args: Tin... -> output: Tout...; f: func, config: string = '', config_proto: string = '', "
    "executor_type: string = ''";
constexpr std::pair<std::string_view, std::string_view> kOtherOps[] = {
    {"PartitionedCall", kCall},
    {"StatefulPartitionedCall", kCall},
    {"MergeV2Checkpoints",
     "checkpoint_prefixes: string, destination_prefix: string ->; delete_old_dirs: bool = true, "
     "allow_missing_files: bool = false"},
    {"RestoreV2",
     "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: dtypes..."},
    {"SaveV2",
     "prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes... ->"},
    {"ShardedFilename", "basename: string, shard: int32, num_shards: int32 -> filename: string"},
};

// A file may hold these, but no attribute has their dtypes.
constexpr std::string_view kUntypedOps[] = {"WeirHasValue", "WeirNoValue", "WeirRefreshMaster",
                                            "WeirTap"};

void DeclareArgument(const ArgumentSchema& schema, ArgDef& argument) {
  argument.set_name(schema.name);
  argument.set_is_ref(schema.reference);
  argument.set_number_attr(schema.length);
  if (schema.handle) {
    argument.set_type(proto::DT_RESOURCE);
  } else if (schema.dtype != kUnknownDType) {
    argument.set_type(static_cast<proto::DataType>(schema.dtype));
  } else if (schema.count == ArgumentSchema::Count::kByTypes) {
    argument.set_type_list_attr(schema.type);
  } else {
    argument.set_type_attr(schema.type);
  }
}

proto::OpDef ToSignature(std::string_view name, const Schema& schema) {
  proto::OpDef op;
  op.set_name(name);
  for (const ArgumentSchema& input : schema.Inputs()) DeclareArgument(input, *op.add_input_arg());
  for (const ArgumentSchema& output : schema.Outputs())
    DeclareArgument(output, *op.add_output_arg());
  NodeRecord defaults;
  for (const AttrSchema& attr : schema.Attributes()) {
    if (std::optional<Attr> value = attr.Default())
      defaults.attrs.emplace(attr.name, *std::move(value));
  }
  proto::NodeDef encoded;
  std::ignore = EncodeNode(defaults, encoded);  // Only a tensor or a function can fail.
  for (const AttrSchema& attr : schema.Attributes()) {
    proto::OpDef::AttrDef& declared = *op.add_attr();
    declared.set_name(attr.name);
    declared.set_type(absl::StrReplaceAll(attr.kind, {{"[", "list("}, {"]", ")"}}));
    if (encoded.attr().contains(attr.name))
      *declared.mutable_default_value() = encoded.attr().at(attr.name);
  }
  return op;
}

const std::map<std::string_view, proto::OpDef>& Signatures() {
  static const auto* const signatures = [] {
    auto* table = new std::map<std::string_view, proto::OpDef>;
    for (const auto& [name, text] : kOtherOps)
      (*table)[name] = ToSignature(name, Schema::Unchecked(text));
    for (const OpDef* op : BuiltInOps().All()) {
      if (op->name.starts_with('_') || std::ranges::count(kUntypedOps, op->name) != 0) continue;
      (*table)[op->name] = ToSignature(op->name, op->schema);
    }
    return table;
  }();
  return *signatures;
}

Result<const AttrValue*> AttrOf(const proto::NodeDef& node, std::string_view name) {
  const auto found = node.attr().find(name);
  if (found == node.attr().end()) return InvalidArgument("the attribute '", name, "' is missing");
  return &found->second;
}

Result<int> Length(const ArgDef& argument, const proto::NodeDef& node) {
  if (!argument.type_list_attr().empty()) {
    WEIR_ASSIGN_OR_RETURN(const AttrValue* types, AttrOf(node, argument.type_list_attr()));
    return types->list().type_size();
  }
  if (argument.number_attr().empty()) return 1;
  WEIR_ASSIGN_OR_RETURN(const AttrValue* number, AttrOf(node, argument.number_attr()));
  if (0 <= number->i() && number->i() <= kLongestList) return static_cast<int>(number->i());
  return InvalidArgument("the attribute '", argument.number_attr(), "' is ", number->i(),
                         ", but must be from 0 to ", kLongestList);
}

// Sets the attributes that an argument of these types settles, unless they are set.
void Settle(const ArgDef& argument, std::span<const int> types, proto::NodeDef& node) {
  const auto unset = [&](std::string_view name) -> AttrValue* {
    return name.empty() || node.attr().contains(name) ? nullptr : &(*node.mutable_attr())[name];
  };
  const auto base = [](int type) { return static_cast<proto::DataType>(BaseType(type)); };
  if (AttrValue* number = unset(argument.number_attr())) number->set_i(std::ssize(types));
  if (std::ranges::count(types, kUnknownType) != 0) return;
  if (AttrValue* value = unset(argument.type_list_attr())) {
    AttrValue::ListValue& list = *value->mutable_list();
    for (const int type : types) list.add_type(base(type));
  }
  if (types.empty()) return;
  if (AttrValue* value = unset(argument.type_attr())) value->set_type(base(types[0]));
}

}  // namespace

int BaseType(int type) { return type > kReference ? type - kReference : type; }

std::string TypeName(int type) {
  if (type > kReference && BaseType(type) <= kReference) return TypeName(BaseType(type)) + "_ref";
  if (const Result<DType> dtype = DecodeDType(type); dtype.ok()) return std::string(NameOf(*dtype));
  const std::string_view name = proto::DataType_Name(type);
  return name.empty() ? absl::StrCat("type ", type) : absl::AsciiStrToLower(name.substr(3));
}

const proto::OpDef* FindSignature(std::string_view op) {
  const auto found = Signatures().find(op);
  return found == Signatures().end() ? nullptr : &found->second;
}

std::optional<AttrKind> KindOf(const AttrValue& value) {
  const AttrValue::ListValue& list = value.list();
  const std::pair<AttrValue::ValueCase, int> kinds[] = {
      {AttrValue::kS, list.s_size()},           {AttrValue::kI, list.i_size()},
      {AttrValue::kF, list.f_size()},           {AttrValue::kB, list.b_size()},
      {AttrValue::kType, list.type_size()},     {AttrValue::kShape, list.shape_size()},
      {AttrValue::kTensor, list.tensor_size()}, {AttrValue::kPlaceholder, 0},
      {AttrValue::kFunc, list.func_size()}};
  for (int type = 0; const auto& [single, items] : kinds) {
    if (value.value_case() == single || items != 0) {
      return AttrKind{static_cast<TF_AttrType>(type), items != 0};
    }
    ++type;
  }
  return std::nullopt;
}

std::optional<AttrKind> DeclaredKind(const proto::OpDef& signature, std::string_view attr) {
  const auto declared = std::ranges::find(signature.attr(), attr, &proto::OpDef::AttrDef::name);
  if (declared == signature.attr().end()) return std::nullopt;
  std::string_view name = declared->type();
  const bool is_list = absl::ConsumePrefix(&name, "list(") && absl::ConsumeSuffix(&name, ")");
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == std::end(kKindNames)) return std::nullopt;
  return AttrKind{static_cast<TF_AttrType>(found - kKindNames), is_list};
}

bool HasKind(const AttrValue& value, AttrKind kind) {
  const std::optional<AttrKind> actual = KindOf(value);
  return actual ? *actual == kind : kind.is_list;
}

std::string KindName(AttrKind kind) {
  return absl::StrCat(kind.is_list ? "list(" : "", kKindNames[kind.type], kind.is_list ? ")" : "");
}

void InferAttrs(const proto::OpDef& signature, std::span<const int> input_types,
                std::span<const InputList> lists, proto::NodeDef& node) {
  int first = 0;
  for (const ArgDef& argument : signature.input_arg()) {
    const Result<int> known = Length(argument, node);
    const bool is_list = !argument.number_attr().empty() || !argument.type_list_attr().empty();
    int count = known.ok() ? *known : -1;
    if (is_list && !lists.empty() && lists[0].first == first) {
      count = lists[0].count;
      lists = lists.subspan(1);
    }
    if (count < 0 || count > std::ssize(input_types) - first) return;
    Settle(argument, input_types.subspan(first, count), node);
    first += count;
  }
}

Status CompleteAttrs(const proto::OpDef& signature, proto::NodeDef& node) {
  for (const proto::OpDef::AttrDef& attr : signature.attr()) {
    if (attr.has_default_value())
      node.mutable_attr()->try_emplace(attr.name(), attr.default_value());
    WEIR_ASSIGN_OR_RETURN(const AttrValue* value, AttrOf(node, attr.name()));
    const std::optional<AttrKind> kind = DeclaredKind(signature, attr.name());
    if (kind && !HasKind(*value, *kind)) {
      return InvalidArgument("the attribute '", attr.name(), "' must be of the kind ", attr.type());
    }
  }
  return {};
}

Result<std::vector<int>> TypesOf(const Arguments& arguments, const proto::NodeDef& node) {
  std::vector<int> types;
  for (const ArgDef& argument : arguments) {
    WEIR_ASSIGN_OR_RETURN(const int count, Length(argument, node));
    const std::string& name =
        argument.type_attr().empty() ? argument.type_list_attr() : argument.type_attr();
    const AttrValue* attr = nullptr;
    if (!name.empty()) {
      WEIR_ASSIGN_OR_RETURN(attr, AttrOf(node, name));
    }
    for (int i = 0; i < count; ++i) {
      const int type = attr == nullptr                ? argument.type()
                       : i < attr->list().type_size() ? attr->list().type(i)
                                                      : attr->type();
      if (type <= 0 || !proto::DataType_IsValid(type)) {
        return InvalidArgument("the type of '", argument.name(), "' is ", type, ", which is none");
      }
      types.push_back(argument.is_ref() ? BaseType(type) + kReference : type);
    }
  }
  return types;
}

Result<int> LengthOf(const Arguments& arguments, std::string_view name,
                     const proto::NodeDef& node) {
  const auto found = std::ranges::find(arguments, name, &ArgDef::name);
  if (found == arguments.end())
    return InvalidArgument(node.op(), " has no argument '", name, "' there");
  return Length(*found, node);
}

Status CheckInputTypes(std::span<const int> wanted, std::span<const int> given) {
  if (wanted.size() != given.size()) {
    return InvalidArgument("it takes ", Counted(wanted.size(), "input"), " but has ", given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == kUnknownType || given[i] == wanted[i] || BaseType(given[i]) == wanted[i])
      continue;
    return InvalidArgument("input ", i, " is ", TypeName(given[i]), " but must be ",
                           TypeName(wanted[i]));
  }
  return {};
}

extern "C" TF_Buffer* TF_GetAllOpList() {
  return GuardOr<TF_Buffer*>(nullptr, nullptr, []() -> Result<TF_Buffer*> {
    proto::OpList list;
    for (const auto& [name, signature] : Signatures()) *list.add_op() = signature;
    WEIR_ASSIGN_OR_RETURN(OwnedBuffer buffer, Serialized(list));
    return buffer.release();
  });
}

}  // namespace weir::c_api
