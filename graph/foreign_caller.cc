#include "weir/graph/foreign_caller.h"

#include <utility>

namespace weir {
namespace {

constinit thread_local const ForeignCaller* innermost_caller = nullptr;

}  // namespace

ForeignCaller::ForeignCaller(std::string origin)
    : origin_(std::move(origin)), outer_(std::exchange(innermost_caller, this)) {}

ForeignCaller::~ForeignCaller() { innermost_caller = outer_; }

const ForeignCaller* ForeignCaller::Innermost() { return innermost_caller; }

}  // namespace weir
