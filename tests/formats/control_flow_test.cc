// Control flow as TensorFlow's files have it.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

// Text for the nodes in `lines`, each of which is "name op inputs...", and then perhaps "|" and its
// attributes. "x", "n" and "p" are there to be fed, and "zero" and "one" are int32.
std::string Nodes(std::string_view lines, std::string_view field = "node") {
  std::string text;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> halves = absl::StrSplit(line, '|');
    const std::vector<std::string_view> words =
        absl::StrSplit(halves.first, ' ', absl::SkipEmpty());
    absl::StrAppend(&text, field, " { name: '", words[0], "' op: '", words[1], "'");
    for (const std::string_view input : std::span(words).subspan(2)) {
      absl::StrAppend(&text, " input: '", input, "'");
    }
    for (const std::string_view attr : absl::StrSplit(halves.second, ' ', absl::SkipEmpty())) {
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(attr, '=');
      absl::StrAppend(&text, " attr { key: '", parts.first, "' value { ", parts.second, " } }");
    }
    text += " }\n";
  }
  return text;
}

Graph Parse(std::string_view lines, std::string_view rest = "") {
  const std::string inputs = Nodes(R"(
      x Placeholder | dtype=type:DT_FLOAT
      n Placeholder | dtype=type:DT_INT32
      p Placeholder | dtype=type:DT_BOOL
      zero Const | value=tensor{dtype:DT_INT32}
      one Const | value=tensor{dtype:DT_INT32,int_val:1})");
  return Must(LoadFromBytes(absl::StrCat(inputs, Nodes(lines), rest), GraphFormat::kText));
}

Session Open(std::string_view lines) { return Session(Parse(lines)); }

Result<std::vector<Tensor>> Try(const Session& session, const std::string& fetch, int n) {
  return session.Run({{"x", Tensor::Of({1.F, 2.F, 3.F}, {3})},
                      {"n", Tensor::Scalar(n)},
                      {"p", Tensor::Scalar(n != 0)}},
                     {fetch});
}

template <typename T = float>
std::vector<T> Fetch(const Session& session, const std::string& fetch, int n) {
  return Elements<T>(Must(Try(session, fetch, n))[0]);
}

constexpr std::string_view kBranches = R"(
    fork Switch x p
    no Neg fork
    yes Square fork:1
    join Merge no yes)";

TEST(DataflowTest, MergeGivesTheLiveSideAndADeadValueCannotBeFetched) {
  const Session session = Open(kBranches);
  EXPECT_THAT(Fetch(session, "join", 0), ElementsAre(-1, -2, -3));
  EXPECT_THAT(Fetch(session, "join", 1), ElementsAre(1, 4, 9));
  EXPECT_THAT(Fetch<int32_t>(session, "join:1", 1), ElementsAre(1));
  EXPECT_THAT(Fetch(session, "yes", 1), ElementsAre(1, 4, 9));
  EXPECT_THAT(Try(session, "yes", 0), FailsWith("a branch that was not taken"));
  EXPECT_THAT(session.Run({{"x", Tensor::Scalar(1.F)}, {"p", Tensor::Zeros(kBool, {2})}}, {"join"}),
              FailsWith("must be a scalar bool"));
}

// As a gradient does.
TEST(DataflowTest, ALaterBranchReadsTheInsideOfAnEarlierOne) {
  const Session session = Open(absl::StrCat(kBranches, R"(
      same Identity p
      fork2 Switch join same
      no2 Mul fork2 no
      yes2 AddV2 fork2:1 yes
      join2 Merge yes2 no2)"));
  EXPECT_THAT(Fetch(session, "join2", 0), ElementsAre(1, 4, 9));
  EXPECT_THAT(Fetch(session, "join2", 1), ElementsAre(2, 8, 18));
}

TEST(DataflowTest, ABranchThatAConstantRulesOutMayHoldAnything) {
  const Session session = Open(R"(
      false Const | value=tensor{dtype:DT_BOOL}
      phase PlaceholderWithDefault false | dtype=type:DT_BOOL
      fork Switch x phase
      yes NoSuchOp fork:1
      join Merge fork yes)");
  EXPECT_THAT(Fetch(session, "join", 0), ElementsAre(1, 2, 3));
  EXPECT_THAT(session.Run({{"x", Tensor::Scalar(1.F)}, {"phase", Tensor::Scalar(true)}}, {"join"}),
              FailsWith("needs 1 unsupported op: NoSuchOp"));
}

// One that is not initialised is given a value in a branch, as TensorFlow 1 does for its slots.
TEST(DataflowTest, AWriteInABranchHappensOnlyThere) {
  const Session session = Open(R"(
      v VarHandleOp | dtype=type:DT_FLOAT
      handle Switch v p
      value Switch x p
      write AssignVariableOp handle:1 value:1
      yes Identity value:1 ^write
      join Merge value yes
      set VarIsInitializedOp v ^join
      read ReadVariableOp v ^join)");
  EXPECT_THAT(Fetch<bool>(session, "set", 0), ElementsAre(false));
  EXPECT_THAT(Try(session, "read", 0), FailsWith("not initialised"));
  EXPECT_THAT(Fetch<bool>(session, "set", 1), ElementsAre(true));
  EXPECT_THAT(Fetch(session, "read", 0), ElementsAre(1, 2, 3));
}

constexpr std::string_view kCounter = R"(
    i0 Enter zero | frame_name=s:'f'
    limit Enter n | frame_name=s:'f' is_constant=b:true
    step Enter one | frame_name=s:'f' is_constant=b:true
    i Merge i0 i_next
    less Less i limit
    go LoopCond less
    i_fork Switch i go
    sum AddV2 i_fork:1 step
    i_next NextIteration sum
    count Exit i_fork)";

TEST(DataflowTest, ALoopWritesAnArrayAndPushesOnAStack) {
  const Session session = Open(absl::StrCat(kCounter, R"(
      array TensorArrayV3 zero | dtype=type:DT_FLOAT dynamic_size=b:true
      stack StackV2 one | elem_type=type:DT_FLOAT
      array_in Enter array | frame_name=s:'f' is_constant=b:true
      stack_in Enter stack | frame_name=s:'f' is_constant=b:true
      x_in Enter x | frame_name=s:'f' is_constant=b:true
      flow0 Enter array:1 | frame_name=s:'f'
      flow Merge flow0 flow_next
      flow_fork Switch flow go
      item Gather x_in i_fork:1
      push StackPushV2 stack_in item
      write TensorArrayWriteV3 array_in i_fork:1 push flow_fork:1
      flow_next NextIteration write
      done Exit flow_fork
      indices Range zero count one
      all TensorArrayGatherV3 array indices done | dtype=type:DT_FLOAT
      again TensorArrayWriteV3 array zero done done
      top StackPopV2 stack ^done | elem_type=type:DT_FLOAT)"));
  EXPECT_THAT(Fetch(session, "all", 2), ElementsAre(1, 2));
  EXPECT_THAT(Fetch(session, "top", 3), ElementsAre(3));
  EXPECT_THAT(Try(session, "top", 0), FailsWith("the stack is empty"));
  EXPECT_THAT(Try(session, "again", 1), FailsWith("written already"));
  EXPECT_THAT(Try(session, "all", 4), FailsWith("'item'"));
  EXPECT_THAT(Try(session, "sum", 1), FailsWith("is inside a loop"));
}

TEST(DataflowTest, MiswiredGraphsAreNamed) {
  const Session session = Open(absl::StrCat(kCounter, R"(
      both Merge x x
      mixed AddV2 i one
      mixed_out Exit mixed
      early Exit i
      lonely Switch x
      a Merge x b
      b Neg a)"));
  EXPECT_THAT(Try(session, "both", 0), FailsWith("two sides of one predicate"));
  EXPECT_THAT(Try(session, "mixed_out", 0), FailsWith("in different loops"));
  EXPECT_THAT(Try(session, "early", 0), FailsWith("must read the false side"));
  EXPECT_THAT(Try(session, "lonely", 0), FailsWith("it has 1 input"));
  EXPECT_THAT(Try(session, "a", 0), FailsWith("a cycle that is not a loop"));
}

std::string Definition(std::string_view name, std::string_view nodes, std::string_view first,
                       std::string_view second = "") {
  std::string text = absl::StrCat(
      "function { signature { name: '", name,
      "' input_arg { name: 'i' type: DT_INT32 } input_arg { name: 'v' type: DT_RESOURCE }",
      " output_arg { name: 'a' }", second.empty() ? "" : " output_arg { name: 'b' }", " } ",
      Nodes(nodes, "node_def"), " ret { key: 'a' value: '", first, "' }");
  if (!second.empty()) absl::StrAppend(&text, " ret { key: 'b' value: '", second, "' }");
  if (nodes.find("effect ") != std::string_view::npos)
    text += " control_ret { key: 'e' value: 'effect' }";
  return text + " }";
}

std::string Library(std::initializer_list<std::string> definitions) {
  return absl::StrCat("library { ", absl::StrJoin(definitions, " "), " }");
}

TEST(FunctionalTest, AFilesLoopChangesItsVariableAndSurvivesASave) {
  const Graph graph = Parse(
      R"(v VarHandleOp | dtype=type:DT_INT32
         init AssignVariableOp v zero
         loop While n v ^init | cond=func{name:'more'} body=func{name:'add'}
         total ReadVariableOp loop:1
         lost If p n v | then_branch=func{name:'more'} else_branch=func{name:'gone'}
         deep If p n v | then_branch=func{name:'self'} else_branch=func{name:'self'}
         few While n | cond=func{name:'more'} body=func{name:'add'})",
      Library({Definition("more", "", "i"),
               Definition("add", R"(one Const | value=tensor{dtype:DT_INT32,int_val:1}
                                    next Sub i one:output:0
                                    effect AssignAddVariableOp v i)",
                          "next:z:0", "v"),
               Definition(
                   "self",
                   "again If i i v | then_branch=func{name:'self'} else_branch=func{name:'self'}",
                   "again:output:0")}));
  const Session session(graph);
  EXPECT_THAT(Fetch<int32_t>(session, "total", 4), ElementsAre(10));
  const Session saved(Must(LoadFromBytes(Must(SaveToBytes(graph)))));
  EXPECT_THAT(Fetch<int32_t>(saved, "total", 5), ElementsAre(15));
  EXPECT_THAT(Try(session, "lost", 0), FailsWith("'gone' is not in the file"));
  EXPECT_THAT(Try(session, "deep", 0), FailsWith("'self' is recursive"));
  EXPECT_THAT(Try(session, "few", 0), FailsWith("takes 2 arguments"));
}

}  // namespace
}  // namespace weir
