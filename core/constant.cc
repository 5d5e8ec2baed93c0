#include "weir/core/constant.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir {
namespace {

constinit std::atomic<uint64_t> next_serial;

}  // namespace

Constant::Constant(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), serial_(next_serial++) {}

ConstantPtr Constant::Of(Tensor value) {
  std::shared_ptr<Constant> constant(new Constant(value.dtype(), value.shape()));
  constant->held_ = std::make_shared<Tensor>(TensorAccess::ReadOnly(std::move(value)));
  return constant;
}

Result<ConstantPtr> Constant::FromRecipe(DType dtype, const Shape& shape, Recipe recipe,
                                         PartReader read_part) {
  WEIR_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(dtype, shape));
  if (bytes <= kSmallBytes) {
    WEIR_ASSIGN_OR_RETURN(Tensor value, recipe());
    return Of(std::move(value));
  }
  std::shared_ptr<Constant> constant(new Constant(dtype, shape));
  constant->recipe_ = std::move(recipe);
  constant->read_part_ = std::move(read_part);
  return constant;
}

ConstantPtr Constant::Encoded(const ConstantPtr& whole, Encoding encoding) {
  std::shared_ptr<Constant> constant(new Constant(whole->dtype(), whole->shape()));
  constant->whole_ = whole;
  constant->encoding_ = std::make_unique<Encoding>(std::move(encoding));
  return constant;
}

Result<std::shared_ptr<const Tensor>> Constant::Load() const {
  if (held_) return held_;
  if (whole_ != nullptr) return whole_->Load();
  return Derived("", recipe_);
}

Result<std::shared_ptr<const Tensor>> Constant::Derived(
    std::string_view key, absl::FunctionRef<Result<Tensor>(const Tensor&)> make) const {
  return Derived(key, [&]() -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, Load());
    return make(*value);
  });
}

Result<std::shared_ptr<const Tensor>> Constant::Derived(
    std::string_view key, absl::FunctionRef<Result<Tensor>()> make) const {
  if (whole_ != nullptr) return whole_->Derived(key, make);
  const std::scoped_lock lock(mutex_);
  std::erase_if(forms_, [](const Form& form) { return form.tensor.expired(); });
  for (const Form& form : forms_) {
    if (form.key != key) continue;
    if (std::shared_ptr<const Tensor> kept = form.tensor.lock()) return kept;
  }
  WEIR_ASSIGN_OR_RETURN(Tensor made, make());
  auto tensor = std::make_shared<const Tensor>(TensorAccess::ReadOnly(std::move(made)));
  forms_.push_back({std::string(key), tensor});
  return tensor;
}

std::vector<std::shared_ptr<const Tensor>> Constant::LiveForms() const {
  std::vector<std::shared_ptr<const Tensor>> live;
  if (encoding_ != nullptr) {
    for (const ConstantPtr& part : {whole_, encoding_->values, encoding_->scales})
      std::ranges::move(part->LiveForms(), std::back_inserter(live));
  }
  if (held_ != nullptr) live.push_back(held_);
  const std::scoped_lock lock(mutex_);
  for (const Form& form : forms_) {
    if (auto tensor = form.tensor.lock()) live.push_back(std::move(tensor));
  }
  return live;
}

void Constant::AppendIdentity(std::string& text) const {
  if (held_ && dtype_ != kString && held_->num_bytes() <= kSmallBytes) {
    const std::string_view bytes(static_cast<const char*>(held_->data()), held_->num_bytes());
    absl::StrAppend(&text, dtype_, shape_, bytes);
  } else {
    absl::StrAppend(&text, "#", serial_, ";");
  }
}

}  // namespace weir
