#ifndef WEIR_OPS_USER_OP_TABLE_H_
#define WEIR_OPS_USER_OP_TABLE_H_

#include <exception>
#include <string_view>

#include "weir/core/errors.h"
#include "weir/graph/op_def.h"
#include "weir/ops/user_op.h"

namespace weir {

// The params of a user's op.
struct UserCall {
  const UserOp* op;
  UserAttrs attrs;
};

// RegisterOp, where `taken` has every name that is.
Status AddUserOp(UserOp op, const OpTable& taken);

// Null if there is none.
const OpDef* FindUserOp(std::string_view name);

// Calls a user's function. An exception must not pass through the library, so it becomes an error.
template <typename Call>
auto WithoutThrowing(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::exception& error) {
    return InvalidArgument("it threw an exception: ", error.what());
  }
}

}  // namespace weir

#endif  // WEIR_OPS_USER_OP_TABLE_H_
