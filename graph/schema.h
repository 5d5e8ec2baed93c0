// What an op takes and gives, in one line of text:
//
//   "input: T, axis: Tidx -> output: T; keep_dims: bool = false, Tidx: type = int32"
//
// That is its inputs, its outputs and its attributes. For TensorFlow's ops the names are its own.
// The type of an input or an output is one of:
//
//   int32        That dtype.
//   T            The dtype in the attribute T, which need not be listed unless it has a default.
//   T&           A variable of that dtype, as TensorFlow 1 passes one.
//   resource<T>  Likewise, as a handle. Without <T> it is a handle of something else.
//   T*N          As many as the attribute N says, and at least one.
//   T*N?         Likewise, but perhaps none.
//   T...         One for each dtype in the attribute T, which is a list.
//
// An attribute is an int, float, bool, string, type, shape, tensor or func, or a list such as
// [int]. Defaults look like 1, 0.5, true, 'NHWC', int32 and [1 1], and a shape's is ?, for any
// rank.

#ifndef WEIR_GRAPH_SCHEMA_H_
#define WEIR_GRAPH_SCHEMA_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "weir/core/dtype_table.h"
#include "weir/graph/attrs.h"

namespace weir {

struct Arity {
  static constexpr int kUnlimited = std::numeric_limits<int>::max();

  constexpr Arity(int count) : least(count), most(count) {}
  constexpr Arity(int least, int most) : least(least), most(most) {}

  int least;
  int most;
};

// Returns what comes before `separator`, or all if there is none, and leaves the rest in `text`.
constexpr std::string_view TakeUntil(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

// An input or an output.
struct ArgumentSchema {
  enum class Count : uint8_t { kOne, kByLength, kByTypes };

  constexpr explicit ArgumentSchema(std::string_view text) : name(TakeUntil(text, ": ")) {
    type = text.substr(0, text.find_first_of("&*."));
    text.remove_prefix(type.size());
    reference = text.starts_with('&');
    text.remove_prefix(reference);
    count = text.empty() ? Count::kOne : text == "..." ? Count::kByTypes : Count::kByLength;
    may_be_empty = count == Count::kByTypes || text.ends_with('?');
    if (count == Count::kByLength) length = text.substr(1, text.size() - 1 - may_be_empty);
    handle = type.starts_with("resource");
    if (handle) type = type == "resource" ? "variant" : type.substr(9, type.size() - 10);
    if (const DTypeRow* row = FindDType(&DTypeRow::name, type)) dtype = row->dtype;
  }

  constexpr bool is_list() const { return count != Count::kOne; }

  // How many tensors it stands for in a node with these attributes. Nothing if they do not say.
  std::optional<int64_t> LengthIn(const Attrs& attrs) const;

  std::string_view name;
  std::string_view type;        // The name of a dtype or of an attribute.
  DType dtype = kUnknownDType;  // If it is the former.
  Count count = Count::kOne;
  std::string_view length;  // The attribute, for kByLength.
  bool may_be_empty = false;
  bool reference = false;
  bool handle = false;
};

struct AttrSchema {
  // Null if it is required.
  std::optional<Attr> Default() const;

  std::string_view name;
  std::string_view kind;
  std::string_view default_text;
};

// Inputs that share one of the `allowed` dtypes. `attr`, if any, is the attribute that records it:
// builders set that, and a loaded node must agree with it.
struct InputTypes {
  std::string_view attr;
  DTypeSet allowed;
};

// What every node needs of it is worked out as Weir is compiled.
class Schema {
 public:
  // `allowed` has the dtypes of each type attribute, in the order in which the inputs first name
  // them. Those that it does not reach are int32 or int64.
  template <std::same_as<DTypeSet>... Sets>
  constexpr Schema(std::string_view text, Sets... allowed) : Schema(text, true, {allowed...}) {}
  constexpr Schema(const char* text) : Schema(std::string_view(text)) {}

  // For an op whose inputs may be anything, or that checks them itself.
  static constexpr Schema Unchecked(std::string_view text) { return {text, false, {}}; }

  constexpr Arity arity() const { return arity_; }
  constexpr std::span<const InputTypes> types() const {
    return std::span(types_).first(num_types_);
  }

  // Those of one of a node's `count` inputs. Null if it is not checked.
  const InputTypes* TypesOf(int input, int count) const;

  // How many of a node's `count` inputs each list among them has.
  int ListLength(int count) const { return (count - num_inputs_ + num_lists_) / num_lists_; }

  std::vector<ArgumentSchema> Inputs() const;
  std::vector<ArgumentSchema> Outputs() const;
  std::vector<AttrSchema> Attributes() const;  // With those that only the arguments name.

 private:
  static constexpr int8_t kUnchecked = -1;

  struct Slot {
    int8_t types = kUnchecked;
    bool is_list = false;
  };

  constexpr Schema(std::string_view text, bool checked, std::initializer_list<DTypeSet> allowed)
      : text_(text) {
    using enum ArgumentSchema::Count;
    const DTypeSet* next = allowed.begin();
    for (std::string_view list = InputText(); !list.empty();) {
      const ArgumentSchema input(TakeUntil(list, ", "));
      Slot& slot = inputs_.at(num_inputs_++);
      num_lists_ += slot.is_list = input.is_list();
      arity_.least += !input.may_be_empty;
      arity_.most = num_lists_ != 0 ? Arity::kUnlimited : num_inputs_;
      if (!checked || input.count == kByTypes) continue;

      const bool fixed = input.dtype != kUnknownDType;
      const InputTypes wanted =
          fixed ? InputTypes{"", {input.dtype}} : InputTypes{input.type, kIndices};
      const auto same = [&](const InputTypes& other) {
        return other.attr == wanted.attr && (!fixed || other.allowed.contains(input.dtype));
      };
      slot.types = std::find_if(types_.begin(), types_.begin() + num_types_, same) - types_.begin();
      if (slot.types != num_types_) continue;
      types_.at(num_types_++) =
          !fixed && next != allowed.end() ? InputTypes{input.type, *next++} : wanted;
    }
  }

  constexpr std::string_view InputText() const {
    return text_.starts_with("->") ? "" : text_.substr(0, text_.find(" ->"));
  }

  std::string_view text_;
  Arity arity_ = 0;
  std::array<InputTypes, 4> types_{};
  std::array<Slot, 10> inputs_{};
  int8_t num_types_ = 0;
  int8_t num_inputs_ = 0;
  int8_t num_lists_ = 0;
};

}  // namespace weir

#endif  // WEIR_GRAPH_SCHEMA_H_
