// What the cases that run under mpirun share.

#ifndef WEIR_TESTS_MPI_RANKS_H_
#define WEIR_TESTS_MPI_RANKS_H_

#include "weir/mpi/mpi.h"
#include "weir/tests/testing.h"

namespace weir {

// The first case to run joins the job, and the program's exit leaves it.
class InJob : public testing::Test {
 protected:
  void SetUp() override {
    static const Status joined = mpi::Init();
    ASSERT_THAT(joined, IsOk());
    rank = mpi::Rank();
    size = mpi::Size();
  }

  Tensor Fetch(const Output& output) const { return Must(session.Run({}, {output}))[0]; }
  Status Try(const Output& target) const { return session.Run({}, {}, {target}).status(); }

  int rank = 0;
  int size = 0;
  Graph graph;
  Session session{graph, {.threads = 1}};
};

// An op that passes a value on, and first calls `action`. Each needs a new `name`.
inline void RegisterPassingOp(const std::string& name, const std::function<Status()>& action) {
  const auto like_input = [](std::span<const TensorType> inputs, const UserAttrs&) {
    return std::vector{inputs[0]};
  };
  const auto kernel = [=](std::span<const Tensor> in, std::span<Tensor> out, const UserAttrs&) {
    std::ranges::copy(Must(in[0].view<float>()), Must(out[0].mutable_view<float>()).begin());
    return action();
  };
  ASSERT_THAT(RegisterOp({name, like_input, kernel}), IsOk());
}

// `x`, but its gradient goes through the op "OnTheWayBack".
inline Output WithBackwardHook(const Output& x) {
  return CustomGradient(
      {x}, {x}, [](const GradientArgs& args) { return ApplyOp("OnTheWayBack", args.dys); })[0];
}

}  // namespace weir

#endif  // WEIR_TESTS_MPI_RANKS_H_
