#ifndef WEIR_SESSION_BIND_BINDER_H_
#define WEIR_SESSION_BIND_BINDER_H_

#include <memory>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "weir/session/bind/binding.h"

namespace weir {

// A program, with the bindings and kernels of its recent runs. Any thread may call it.
class Binder {
 public:
  explicit Binder(std::shared_ptr<const Program> program);

  const Program& program() const { return *program_; }

  // That of one of the program's callees, which has no fault.
  const std::shared_ptr<Binder>& Of(const Program::Callee& callee) const {
    return callees_.at(&callee);
  }

  // Sets `key` to all that the segment's binding depends on. Values that Bind reads are on the
  // host.
  void MakeKey(int segment, std::span<const Tensor> ports, std::string& key) const;

  Result<std::shared_ptr<const Binding>> Bind(int segment, std::span<const Tensor> ports,
                                              std::string_view key, bool with_flops);

 private:
  const std::shared_ptr<const Program> program_;
  absl::flat_hash_map<const Program::Callee*, std::shared_ptr<Binder>> callees_;
  Cache::Shelf bindings_;
  // Where sizes depend on values, a whole segment's rarely repeat, but each step's do.
  Cache::Shelf kernels_;
};

}  // namespace weir

#endif  // WEIR_SESSION_BIND_BINDER_H_
