// Reading an operation's attributes.

#include <algorithm>
#include <iterator>

#include "weir/c/buffer.h"
#include "weir/c/graph.h"
#include "weir/c/signature.h"
#include "weir/c/status.h"
#include "weir/c/tensor.h"
#include "weir/formats/tensorflow/node_proto.h"

namespace weir::c_api {
namespace {

using proto::AttrValue;

// TensorFlow's functions differ in their code for an attribute that is missing.
constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
constexpr StatusCode kNotFound = StatusCode::kNotFound;

Result<AttrValue> ValueNamed(const TF_Operation& operation, const char* name, StatusCode missing) {
  const auto found = operation.record.attrs.find(absl::NullSafeStringView(name));
  if (found == operation.record.attrs.end()) {
    return operation.Blame(
        Error(missing, "it has no attribute '", absl::NullSafeStringView(name), "'"));
  }
  proto::NodeDef message;
  WEIR_RETURN_IF_ERROR(operation.Blame(EncodeNode({.attrs = {*found}}, message)));
  return std::move(message.mutable_attr()->begin()->second);
}

// Calls use(value), which may return a Status, if the attribute has this kind.
template <typename Use>
void Read(const TF_Operation* operation, const char* name, AttrKind kind, StatusCode missing,
          TF_Status* status, const Use& use) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const AttrValue value, ValueNamed(*operation, name, missing));
    if (!HasKind(value, kind)) {
      return operation->Blame(
          InvalidArgument("the attribute '", name, "' is not of the kind ", KindName(kind)));
    }
    if constexpr (std::is_void_v<decltype(use(value))>) {
      use(value);
      return {};
    } else {
      return operation->Blame(use(value));
    }
  });
}

template <typename T, typename Field>
void ReadOne(const TF_Operation* operation, const char* name, TF_AttrType type, Field field, T* to,
             TF_Status* status) {
  Read(operation, name, {type, false}, kNotFound, status,
       [&](const AttrValue& value) { *to = static_cast<T>((value.*field)()); });
}

template <typename Items>
int Fitting(const Items& items, int room) {
  return std::clamp(room, 0, items.size());
}

template <typename T, typename Items>
void ReadList(const TF_Operation* operation, const char* name, TF_AttrType type,
              const Items& (AttrValue::ListValue::*field)() const, T* to, int room,
              TF_Status* status) {
  Read(operation, name, {type, true}, kInvalid, status, [&](const AttrValue& value) {
    const Items& items = (value.list().*field)();
    for (int i = 0; i < Fitting(items, room); ++i) to[i] = static_cast<T>(items[i]);
  });
}

// Gives the caller all of make(item), or none.
template <typename T, typename Items, typename Make>
Status HandOver(const Items& items, T** to, int room, const Make& make) {
  std::vector<std::remove_cvref_t<decltype(*make(items[0]))>> made(Fitting(items, room));
  for (int i = 0; i < std::ssize(made); ++i) {
    WEIR_ASSIGN_OR_RETURN(made[i], make(items[i]));
  }
  for (auto& owned : made) *to++ = owned.release();
  return {};
}

Result<TF_AttrMetadata> MetadataOf(const TF_Operation& operation, const char* name) {
  WEIR_ASSIGN_OR_RETURN(const AttrValue value, ValueNamed(operation, name, kInvalid));
  std::optional<AttrKind> kind = KindOf(value);
  if (!kind && operation.signature != nullptr) kind = DeclaredKind(*operation.signature, name);
  if (!kind) kind = {TF_ATTR_INT, true};  // An empty list is of any kind.

  TF_AttrMetadata metadata{kind->is_list, -1, kind->type, -1};
  const AttrValue::ListValue& list = value.list();
  if (kind->is_list) {
    metadata.list_size = list.s_size() + list.i_size() + list.f_size() + list.b_size() +
                         list.type_size() + list.shape_size() + list.tensor_size() +
                         list.func_size();
  }
  if (kind->type == TF_ATTR_STRING) {
    metadata.total_size = std::ssize(value.s());
    for (const std::string& item : list.s()) metadata.total_size += std::ssize(item);
  } else if (kind->type == TF_ATTR_SHAPE) {
    metadata.total_size = DecodeShape(value.shape()).rank();
    for (const auto& item : list.shape()) metadata.total_size += item.dim_size();
  }
  return metadata;
}

// Null if there is none.
const std::string* NameAt(const TF_Operation& operation, int index) {
  const Attrs& attrs = operation.record.attrs;
  if (index < 0 || index >= std::ssize(attrs)) return nullptr;
  return &std::next(attrs.begin(), index)->first;
}

Status TooLittleStorage() { return InvalidArgument("the storage is too small for the list"); }

}  // namespace

extern "C" {

int TF_OperationGetNumAttrs(TF_Operation* oper) {
  return static_cast<int>(oper->record.attrs.size());
}

int TF_OperationGetAttrNameLength(TF_Operation* oper, int index) {
  const std::string* name = NameAt(*oper, index);
  return name != nullptr ? static_cast<int>(name->size()) : -1;
}

void TF_OperationGetAttrName(TF_Operation* oper, int index, char* name, TF_Status* status) {
  Guard(status, [&]() -> Status {
    const std::string* found = NameAt(*oper, index);
    if (found == nullptr) {
      return oper->Blame(Error(static_cast<StatusCode>(TF_OUT_OF_RANGE), "it has ",
                               Counted(oper->record.attrs.size(), "attribute"),
                               ", and so none with the index ", index));
    }
    std::ranges::copy(*found, name);
    return {};
  });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                            TF_Status* status) {
  return GuardOr(TF_AttrMetadata(), status, [&] { return MetadataOf(*oper, name); });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value, size_t room,
                               TF_Status* status) {
  Read(oper, name, {TF_ATTR_STRING, false}, kInvalid, status,
       [&](const AttrValue& attr) { attr.s().copy(static_cast<char*>(value), room); });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name, void** values,
                                   size_t* lengths, int room, void* storage, size_t storage_size,
                                   TF_Status* status) {
  Read(oper, name, {TF_ATTR_STRING, true}, kInvalid, status, [&](const AttrValue& attr) {
    std::span free(static_cast<char*>(storage), storage_size);
    for (int i = 0; i < Fitting(attr.list().s(), room); ++i) {
      const std::string& item = attr.list().s(i);
      if (item.size() > free.size()) return TooLittleStorage();
      values[i] = free.data();
      lengths[i] = item.copy(free.data(), item.size());
      free = free.subspan(item.size());
    }
    return Status();
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                            TF_Status* status) {
  ReadOne(oper, name, TF_ATTR_INT, &AttrValue::i, value, status);
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name, int64_t* values, int room,
                                TF_Status* status) {
  ReadList(oper, name, TF_ATTR_INT, &AttrValue::ListValue::i, values, room, status);
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                              TF_Status* status) {
  ReadOne(oper, name, TF_ATTR_FLOAT, &AttrValue::f, value, status);
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name, float* values, int room,
                                  TF_Status* status) {
  ReadList(oper, name, TF_ATTR_FLOAT, &AttrValue::ListValue::f, values, room, status);
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* name, unsigned char* value,
                             TF_Status* status) {
  ReadOne(oper, name, TF_ATTR_BOOL, &AttrValue::b, value, status);
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name, unsigned char* values,
                                 int room, TF_Status* status) {
  ReadList(oper, name, TF_ATTR_BOOL, &AttrValue::ListValue::b, values, room, status);
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* name, TF_DataType* value,
                             TF_Status* status) {
  ReadOne(oper, name, TF_ATTR_TYPE, &AttrValue::type, value, status);
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name, TF_DataType* values,
                                 int room, TF_Status* status) {
  ReadList(oper, name, TF_ATTR_TYPE, &AttrValue::ListValue::type, values, room, status);
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims, int room,
                              TF_Status* status) {
  Read(oper, name, {TF_ATTR_SHAPE, false}, kNotFound, status, [&](const AttrValue& attr) {
    const Shape shape = DecodeShape(attr.shape());
    std::copy_n(shape.begin(), std::min(shape.rank(), room), dims);
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name, int64_t** dims,
                                  int* num_dims, int room, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  Read(oper, name, {TF_ATTR_SHAPE, true}, kNotFound, status, [&](const AttrValue& attr) {
    int64_t* next = storage;
    for (int i = 0; i < Fitting(attr.list().shape(), room); ++i) {
      const Shape shape = DecodeShape(attr.list().shape(i));
      if (shape.rank() > storage_size - (next - storage)) return TooLittleStorage();
      num_dims[i] = shape.rank();
      dims[i] = next;
      next = std::ranges::copy(shape, next).out;
    }
    return Status();
  });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                         TF_Status* status) {
  Read(oper, name, {TF_ATTR_SHAPE, false}, kInvalid, status,
       [&](const AttrValue& attr) { return Serialize(attr.shape(), value); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                             TF_Buffer** values, int room, TF_Status* status) {
  Read(oper, name, {TF_ATTR_SHAPE, true}, kInvalid, status, [&](const AttrValue& attr) {
    return HandOver(attr.list().shape(), values, room, Serialized);
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  *value = nullptr;
  Read(oper, name, {TF_ATTR_TENSOR, false}, kNotFound, status, [&](const AttrValue& attr) {
    Result<std::unique_ptr<TF_Tensor>> tensor = FromProto(attr.tensor());
    if (tensor.ok()) *value = tensor->release();
    return tensor.status();
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name, TF_Tensor** values,
                                   int room, TF_Status* status) {
  Read(oper, name, {TF_ATTR_TENSOR, true}, kNotFound, status, [&](const AttrValue& attr) {
    return HandOver(attr.list().tensor(), values, room, FromProto);
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                   TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const AttrValue attr, ValueNamed(*oper, name, kInvalid));
    return Serialize(attr, value);
  });
}

}  // extern "C"
}  // namespace weir::c_api
