#include <fstream>

#include "weir/tests/testing.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr int64_t kMiB = 1 << 20;

MATCHER_P(IsOver, limit, "") {
  const Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == StatusCode::kResourceExhausted &&
         status.message().ends_with("(Limits::" + std::string(limit) + ")");
}

std::string ChainOf(int length) {
  const Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {});
  for (int i = 1; i < length; ++i) x = Tanh(x);
  return Must(SaveToBytes(graph));
}

TEST(LoadLimits, FileBytes) {
  const std::string bytes = ChainOf(10);
  const fs::path path = fs::path(testing::TempDir()) / "chain.pb";
  std::ofstream(path) << bytes;
  const int64_t size = std::ssize(bytes);
  EXPECT_THAT(Load(path, {.limits = {.file_bytes = size}}), IsOk());
  EXPECT_THAT(Load(path, {.limits = {.file_bytes = size - 1}}), IsOver("file_bytes"));
  EXPECT_THAT(LoadFromBytes(bytes, GraphFormat::kBinary, {.file_bytes = 9}), IsOver("file_bytes"));
}

TEST(LoadLimits, Nodes) {
  EXPECT_THAT(LoadFromBytes(ChainOf(10), GraphFormat::kBinary, {.nodes = 10}), IsOk());
  EXPECT_THAT(LoadFromBytes(ChainOf(11), GraphFormat::kBinary, {.nodes = 10}), IsOver("nodes"));
}

Output Nested(const Output& condition, const Output& x, int depth) {
  if (depth == 0) return -x;
  return If(
      condition, [&] { return std::vector{Nested(condition, x, depth - 1)}; },
      [&] { return std::vector{x}; })[0];
}

TEST(LoadLimits, Nesting) {
  const Graph graph;
  Nested(Placeholder(graph, "c", kBool, {}), Placeholder(graph, "x", kFloat32, {}), 5);
  const std::string bytes = Must(SaveToBytes(graph));
  EXPECT_THAT(LoadFromBytes(bytes, GraphFormat::kBinary, {.nesting = 5}), IsOk());
  EXPECT_THAT(LoadFromBytes(bytes, GraphFormat::kBinary, {.nesting = 4}), IsOver("nesting"));
}

// Each function's If calls the one before, and the graph meets them from the innermost on.
TEST(LoadLimits, NestingCountsAFunctionThatWasMetBefore) {
  const auto branch_to = [](int function, const std::string& name) {
    const std::string callee = "value { func { name: 'f" + std::to_string(function) + "' } } }";
    return "{ name: '" + name + "' op: 'If' input: ['c', 'c'] attr { key: 'then_branch' " + callee +
           " attr { key: 'else_branch' " + callee + " }";
  };
  std::string nodes = "node { name: 'c' op: 'Placeholder' }", library;
  for (int i = 0; i < 5; ++i) {
    nodes += " node " + branch_to(i, "call" + std::to_string(i));
    library += " function { signature { name: 'f" + std::to_string(i) +
               "' input_arg { name: 'c' type: DT_BOOL } } node_def " +
               (i == 0 ? "{ name: 'n' op: 'NoOp' }" : branch_to(i - 1, "n")) + " }";
  }
  const std::string text = nodes + " library {" + library + " }";
  EXPECT_THAT(LoadFromBytes(text, GraphFormat::kText, {.nesting = 5}), IsOk());
  EXPECT_THAT(LoadFromBytes(text, GraphFormat::kText, {.nesting = 4}), IsOver("nesting"));
}

class SessionLimits : public testing::Test {
 protected:
  Result<std::vector<Tensor>> Run(const Session& session, const Output& y, int64_t count) const {
    return session.Run({{size_, Tensor::Scalar(static_cast<int32_t>(count))}}, {y});
  }

  const Graph graph_;
  const Output size_ = Placeholder(graph_, "size", kInt32, {});
  const Output ones_ = Fill(ExpandDims(size_, 0), 1.0F);
};

TEST_F(SessionLimits, Rank) {
  const Output x = Placeholder(graph_, "x", kFloat32, Shape::UnknownRank());
  const auto run = [&](int rank, const Limits& limits) {
    const Tensor value = Tensor::Zeros(kFloat32, Shape(std::vector<int64_t>(rank, 1)));
    return Session(graph_, {.limits = limits}).Run({{x, value}}, {-x});
  };
  EXPECT_THAT(run(4, {.rank = 4}), IsOk());
  EXPECT_THAT(run(5, {.rank = 4}), FailsWith("a rank of 5 is over the limit of 4"));
  EXPECT_THAT(run(254, {}), IsOk());
  EXPECT_THAT(run(255, {.rank = 1000}), IsOver("rank"));
}

TEST_F(SessionLimits, TensorBytes) {
  const Session session(graph_, {.limits = {.tensor_bytes = 4000}});
  EXPECT_THAT(Run(session, ones_, 1000), IsOk());
  EXPECT_THAT(Run(session, ones_, 1001), IsOver("tensor_bytes"));
  // Here the size is known only when the kernel has looked.
  EXPECT_THAT(Run(session, Where(Greater(ones_, 0)), 500), IsOk());
  EXPECT_THAT(Run(session, Where(Greater(ones_, 0)), 501), IsOver("tensor_bytes"));
}

TEST_F(SessionLimits, TheDefaultsRefuseWhatNoMachineHas) {
  const Output square = Fill(Stack({size_, size_}), 1.0F);
  EXPECT_THAT(Run(Session(graph_), square, 1'000'000), IsOver("tensor_bytes"));
  const Session unbound(graph_, {.limits = {.tensor_bytes = INT64_MAX}});
  EXPECT_THAT(Run(unbound, square, 4'000'000), IsOver("memory_bytes"));
}

TEST_F(SessionLimits, MemoryComesBackWithTheFetches) {
  const Session session(graph_, {.limits = {.memory_bytes = 10 * kMiB}});
  std::vector<Tensor> kept = {Must(Run(session, ones_, kMiB))[0],
                              Must(Run(session, ones_, kMiB))[0]};
  EXPECT_THAT(Run(session, ones_, kMiB), IsOver("memory_bytes"));
  EXPECT_THAT(Elements(Must(Run(session, ones_, 2))[0]), ElementsAre(1, 1));
  kept.pop_back();
  EXPECT_THAT(Run(session, ones_, kMiB), IsOk());
  EXPECT_THAT(Run(Session(graph_), ones_, 3 * kMiB), IsOk());
}

TEST_F(SessionLimits, ChoosingAKernelTakesNoneOfTheMemory) {
  const Output x = Placeholder(graph_, "x", kFloat32, {128, 128});
  const Session session(graph_, {.limits = {.memory_bytes = 4096}});
  EXPECT_THAT(session.Run({{x, RandomFloats(x.shape())}}, {MatMul(x, x)}), IsOver("memory_bytes"));
}

TEST_F(SessionLimits, AnArenaCounts) {
  const Output total = Sum(Cumsum(ones_, 0), 0);
  const Session session(graph_, {.limits = {.memory_bytes = kMiB}});
  EXPECT_THAT(Run(session, total, kMiB), IsOver("memory_bytes"));
  EXPECT_THAT(Elements(Must(Run(session, total, 4))[0]), ElementsAre(10));
}

TEST_F(SessionLimits, AListCannotGrowWithoutEnd) {
  const Session session(graph_, {.limits = {.memory_bytes = kMiB}});
  EXPECT_THAT(Run(session, TensorListLength(TensorListReserve(size_, {})), kMiB),
              IsOver("memory_bytes"));
  const Output item = Const(graph_, 1.0F);
  const std::vector<Output> end = While(
      {EmptyTensorList(graph_, {})},
      [&](const auto& state) { return NotEqual(TensorListLength(state[0]), size_); },
      [&](const auto& state) { return std::vector{TensorListPushBack(state[0], item)}; });
  const Output length = TensorListLength(end[0]);
  EXPECT_THAT(Run(session, length, -1), IsOver("memory_bytes"));
  EXPECT_THAT(Elements<int32_t>(Must(Run(session, length, 1000))[0]), ElementsAre(1000));
}

TEST_F(SessionLimits, AStringCannotBeRepeatedWithoutEnd) {
  const Output copies = Fill(ExpandDims(size_, 0), Tensor::Scalar(std::string(kMiB, 'a')));
  EXPECT_THAT(Run(Session(graph_), copies, 3), IsOk());
  EXPECT_THAT(Run(Session(graph_), copies, kMiB), IsOver("tensor_bytes"));
  EXPECT_THAT(Run(Session(graph_, {.limits = {.memory_bytes = 9 * kMiB}}), copies, 10),
              IsOver("memory_bytes"));
}

TEST_F(SessionLimits, Folding) {
  const Output total =
      Sum(Fill({kMiB}, Const(graph_, 1.0F)), 0);  // It writes 4 MiB and reads them.
  const auto compile = [&](int64_t bytes) {
    return Session(graph_, {.limits = {.folding_bytes = bytes}}).Compile({.fetches = {total}});
  };
  EXPECT_THAT(compile(8 * kMiB - 1), IsOver("folding_bytes"));
  EXPECT_THAT(Elements(Must(Must(compile(8 * kMiB)).Run({}))[0]), ElementsAre(kMiB));
}

}  // namespace
}  // namespace weir
