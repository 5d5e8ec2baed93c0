#ifndef WEIR_CORE_CONSTANT_H_
#define WEIR_CORE_CONSTANT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/os/fork_safety.h"
#include "weir/core/tensor.h"

namespace weir {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// How a float32 constant follows from smaller numbers: (values - zeros) * scales.
struct Encoding {
  ConstantPtr values;  // Bytes or 16-bit floats, in the constant's own shape.
  // float32 of one shape. Each element is for a block of the values, and so each size divides
  // theirs.
  ConstantPtr scales;
  ConstantPtr zeros;
  bool may_round = false;  // Whether a product may round its other factor to 8 bits, in short runs.
  // The same values again if the model has them two to a byte, in order and from the low end.
  ConstantPtr nibbles;
};

// A value that never changes, with the forms that kernels have derived from it.
//
// A large one need not be in memory. It may hold only a recipe, which reads it from its file or
// folds it from other constants. Once a weight is packed, the packed form is then all that is left.
class Constant {
 public:
  // A constant up to this size is always in memory.
  static constexpr size_t kSmallBytes = 16 << 10;

  using Recipe = std::function<Result<Tensor>()>;
  // Copies some bytes of the value without loading the rest. It allocates nothing unless it fails.
  using PartReader = std::function<Status(size_t offset, size_t count, void* to)>;

  // Nothing may write to the host tensor `value` afterwards, and it is not borrowed.
  static ConstantPtr Of(Tensor value);

  // `recipe` gives the same host tensor whenever, and on whichever thread, it is called. For a
  // small constant that is at once.
  static Result<ConstantPtr> FromRecipe(DType dtype, const Shape& shape, Recipe recipe,
                                        PartReader read_part = nullptr);

  // The same value as `whole`, which kernels may instead keep in that encoding.
  static ConstantPtr Encoded(const ConstantPtr& whole, Encoding encoding);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  const Encoding* encoding() const { return encoding_.get(); }

  // Null unless the value lies in a file as it is.
  const PartReader& part_reader() const { return read_part_; }

  // The value if it is always in memory, or else null.
  const Tensor* held() const { return held_.get(); }

  // The value, read-only and on the host. Callers share it for as long as one of them keeps it.
  Result<std::shared_ptr<const Tensor>> Load() const;

  // The form that `key` names, such as a packed weight or a copy on a device. `make` derives it
  // from the value, unless some caller still keeps it from an earlier call.
  Result<std::shared_ptr<const Tensor>> Derived(
      std::string_view key, absl::FunctionRef<Result<Tensor>(const Tensor& value)> make) const;

  // The same for a `make` that loads the value itself, or reads it in parts.
  Result<std::shared_ptr<const Tensor>> Derived(std::string_view key,
                                                absl::FunctionRef<Result<Tensor>()> make) const;

  // The value and the derived forms, as far as they are in memory now.
  std::vector<std::shared_ptr<const Tensor>> LiveForms() const;

  // Appends text that only equal constants share: a small one's contents, a large one's serial.
  void AppendIdentity(std::string& text) const;

 private:
  struct Form {
    std::string key;
    std::weak_ptr<const Tensor> tensor;
  };

  Constant(DType dtype, Shape shape);

  const DType dtype_;
  const Shape shape_;
  const uint64_t serial_;
  std::shared_ptr<const Tensor> held_;
  Recipe recipe_;
  PartReader read_part_;
  ConstantPtr
      whole_;  // With an encoding, it has the value and the forms, which all plans so share.
  std::unique_ptr<const Encoding> encoding_;
  // Making a form loads the value, which is a form too.
  mutable ForkSafe<std::recursive_mutex> mutex_;
  mutable std::vector<Form> forms_;
};

}  // namespace weir

#endif  // WEIR_CORE_CONSTANT_H_
