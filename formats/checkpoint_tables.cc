#include "weir/formats/checkpoint_tables.h"

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/geometry/axes.h"

namespace weir {
namespace {

std::string PartName(std::string_view table, std::string_view part) {
  return absl::StrCat("table:", table, "/", part);
}

// The format has no strings, so they are their bytes end to end, and a tensor of their lengths.
Status AddPart(const std::string& name, const Tensor& part, TensorFile& file) {
  if (part.dtype() != kString) return (file.tensors[name] = part).status();
  std::vector<uint8_t> bytes;
  std::vector<int64_t> lengths;
  WEIR_ASSIGN_OR_RETURN(const auto strings, part.view<std::string>());
  for (const std::string& text : strings) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    lengths.push_back(std::ssize(text));
  }
  WEIR_RETURN_IF_ERROR((file.tensors[name] = Tensor::Of(bytes, {std::ssize(bytes)})).status());
  return (file.tensors[name + "/lengths"] = Tensor::Of(lengths, part.shape())).status();
}

Result<Tensor> TakeTensor(const std::string& name, DType dtype, TensorFile& file) {
  const auto entry = file.tensors.extract(name);
  if (!entry) return NotFound("it has no value for '", name, "'");
  if (entry.mapped().dtype() == dtype) return entry.mapped();
  return InvalidArgument("it has ", entry.mapped().dtype(), " for '", name, "', which is ", dtype);
}

Result<Tensor> TakePart(const std::string& name, DType dtype, TensorFile& file) {
  if (dtype != kString) return TakeTensor(name, dtype, file);
  WEIR_ASSIGN_OR_RETURN(const Tensor lengths, TakeTensor(name + "/lengths", kInt64, file));
  WEIR_ASSIGN_OR_RETURN(const Tensor bytes, TakeTensor(name, kUInt8, file));
  WEIR_ASSIGN_OR_RETURN(Tensor strings, Allocate(HostMemory(), kString, lengths.shape()));
  std::string_view rest(static_cast<const char*>(bytes.data()), bytes.num_bytes());
  for (auto* to = static_cast<std::string*>(strings.mutable_data());
       const size_t length : ToIntegers(lengths)) {
    if (length > rest.size())
      return InvalidArgument("the strings of '", name, "' are longer than its bytes");
    *to++ = rest.substr(0, length);
    rest.remove_prefix(length);
  }
  return strings;
}

}  // namespace

Status AddTables(StoreState& store, TensorFile& file) {
  WEIR_ASSIGN_OR_RETURN(const auto tables, store.SnapshotTables());
  for (const auto& [name, contents] : tables) {
    if (!contents.is_mutable) continue;
    WEIR_RETURN_IF_ERROR(AddPart(PartName(name, "keys"), contents.keys, file));
    WEIR_RETURN_IF_ERROR(AddPart(PartName(name, "values"), contents.values, file));
  }
  return {};
}

Result<SavedTables> TakeTables(const Graph& graph, TensorFile& file) {
  SavedTables tables;
  for (const Node* node : GraphAccess::State(graph)->nodes()) {
    if (!node->inferred || node->op->resource.kind != StoredTable::kKind) continue;
    const std::string name = ResourceNameOf(node->name, node->attrs);
    if (!file.tensors.contains(PartName(name, "keys"))) continue;
    AttrReader attrs(node->attrs);
    WEIR_ASSIGN_OR_RETURN(const Tensor keys,
                          TakePart(PartName(name, "keys"), attrs.Get<DType>("key_dtype"), file));
    WEIR_ASSIGN_OR_RETURN(const Tensor values, TakePart(PartName(name, "values"),
                                                        attrs.Get<DType>("value_dtype"), file));
    const Shape wanted = Joined(keys.shape(), attrs.Optional("value_shape", Shape()));
    if (values.shape() != wanted)
      return InvalidArgument("it has ", values.shape(), " for '", PartName(name, "values"),
                             "', which is ", wanted);
    tables.push_back({node, {keys, TensorAccess::ReadOnly(values), true}});
  }
  return tables;
}

void RestoreTables(SavedTables tables, StoreState& store) {
  for (auto& [node, contents] : tables) {
    const std::string name = ResourceNameOf(node->name, node->attrs);
    ResourceId id = node->op->resource;
    id.name = name;
    static_cast<StoredTable&>(*store.Locked(id)).Restore(std::move(contents));
  }
}

}  // namespace weir
