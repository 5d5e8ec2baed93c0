#ifndef WEIR_SESSION_INSPECT_DESCRIBE_H_
#define WEIR_SESSION_INSPECT_DESCRIBE_H_

#include <string>

#include "weir/session/bind/binding.h"

namespace weir {

// The segment's steps, a line each. Without a binding, its instructions.
std::string DescribeSegment(const Program& program, int segment, const Binding* binding);

}  // namespace weir

#endif  // WEIR_SESSION_INSPECT_DESCRIBE_H_
