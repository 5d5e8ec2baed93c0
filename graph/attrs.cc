#include "weir/graph/attrs.h"

#include <bit>

#include "weir/core/errors.h"
#include "weir/graph/op_def.h"

namespace weir {
namespace {

struct IdentityWriter {
  void operator()(const auto& value) const { absl::StrAppend(&text, value, ","); }
  void operator()(float value) const { (*this)(std::bit_cast<uint32_t>(value)); }
  void operator()(const std::string& value) const {
    absl::StrAppend(&text, value.size(), ":", value);
  }
  void operator()(const ConstantPtr& value) const { value->AppendIdentity(text); }
  void operator()(const FunctionPtr& value) const { (*this)(absl::Hex(value.get())); }
  void operator()(const OpaqueAttr& value) const { (*this)(value.bytes); }
  template <typename T>
  void operator()(const std::vector<T>& list) const {
    (*this)(list.size());
    for (const T& item : list) (*this)(item);
  }

  std::string& text;
};

}  // namespace

std::string_view AttrReader::op() const { return op_ ? op_->name : ""; }

std::optional<Attr> AttrReader::DefaultOf(std::string_view name) {
  for (const AttrSchema& attr : op_ ? op_->schema.Attributes() : std::vector<AttrSchema>()) {
    if (attr.name == name && !attr.default_text.empty()) return attr.Default();
  }
  Fail(name, "is missing");
  return std::nullopt;
}

void AttrReader::Fail(std::string_view name, std::string_view problem) {
  if (status_.ok()) status_ = InvalidArgument("the attribute '", name, "' ", problem);
}

void AttrReader::FailKind(std::string_view name, const Attr& attr) {
  const auto* opaque = std::get_if<OpaqueAttr>(&attr);
  Fail(name, opaque ? "cannot be used: " + opaque->reason : "holds the wrong kind of value");
}

void AppendIdentity(const Attrs& attrs, std::string& text) {
  const IdentityWriter write{text};
  for (const auto& [name, attr] : attrs) {
    if (name.starts_with('_')) continue;
    write(name);
    write(attr.index());
    std::visit(write, attr);
  }
}

}  // namespace weir
