// A node's attributes as a file holds them. An op parses them once, into a struct.

#ifndef WEIR_GRAPH_ATTRS_H_
#define WEIR_GRAPH_ATTRS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weir/core/constant.h"
#include "weir/core/problem.h"

namespace weir {

struct Function;
struct OpDef;
using FunctionPtr = std::shared_ptr<const Function>;

// An attribute that Weir cannot use, such as a quantised dtype, kept so that it can be saved again.
struct OpaqueAttr {
  std::string bytes;   // In the encoding of the file format.
  std::string reason;  // "qint8 is not a dtype that Weir has", for example.
};

// A list with no items has no type in a file. Here it is an empty list of integers.
using Attr =
    std::variant<int64_t, float, bool, std::string, DType, Shape, ConstantPtr, std::vector<int64_t>,
                 std::vector<float>, std::vector<std::string>, std::vector<DType>,
                 std::vector<Shape>, FunctionPtr, std::vector<FunctionPtr>, OpaqueAttr>;

using Attrs = std::map<std::string, Attr, std::less<>>;

// Reads attributes, and remembers the first that is missing, of the wrong kind or invalid.
class AttrReader {
 public:
  explicit AttrReader(const Attrs& attrs, const OpDef* op = nullptr) : attrs_(attrs), op_(op) {}

  // For a parser that serves several ops.
  std::string_view op() const;
  const Attrs& all() const { return attrs_; }

  // T is one of Attr's types. Get falls back on the default in the op's schema, and without one the
  // attribute is required. After an error these give T() or `fallback`.
  template <typename T>
  T Get(std::string_view name) {
    if (attrs_.contains(name)) return Optional(name, T());
    const std::optional<Attr> fallback = DefaultOf(name);
    return fallback ? As(name, *fallback, T()) : T();
  }
  template <typename T>
  T Optional(std::string_view name, T fallback) {
    const auto found = attrs_.find(name);
    return found == attrs_.end() ? fallback : As(name, found->second, std::move(fallback));
  }

  // Records "the attribute 'name' " and then `problem`.
  void Fail(std::string_view name, std::string_view problem);

  const Status& status() const { return status_; }

 private:
  template <typename T>
  T As(std::string_view name, const Attr& attr, T fallback) {
    if (const T* value = std::get_if<T>(&attr)) return *value;
    if constexpr (requires { fallback.emplace_back(); }) {
      const auto* list = std::get_if<std::vector<int64_t>>(&attr);
      if (list != nullptr && list->empty()) return {};
    }
    FailKind(name, attr);
    return fallback;
  }

  std::optional<Attr> DefaultOf(std::string_view name);
  void FailKind(std::string_view name, const Attr& attr);

  const Attrs& attrs_;
  const OpDef* op_;
  Status status_;
};

// Appends text that only equal attributes share. Hints, whose names start with '_', are left out.
void AppendIdentity(const Attrs& attrs, std::string& text);

}  // namespace weir

#endif  // WEIR_GRAPH_ATTRS_H_
