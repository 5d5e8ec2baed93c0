#include <map>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"
#include "weir/tools/picture/folding.h"
#include "weir/tools/picture/pictures.h"

namespace weir::picture {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;

// Each as "from > to", by their titles, with its label after it.
std::vector<std::string> ArrowsOf(const Diagram& diagram) {
  std::vector<std::string> arrows;
  arrows.reserve(diagram.arrows.size());
  for (const Arrow& arrow : diagram.arrows) {
    arrows.push_back(diagram.boxes[arrow.from].title + (arrow.dashed ? " ~ " : " > ") +
                     diagram.boxes[arrow.to].title +
                     (arrow.label.empty() ? "" : " " + arrow.label));
  }
  return arrows;
}

// The groups of a chain of 60 nodes, with their sizes.
std::map<std::string, int> FoldChain(std::string (*name_of)(int)) {
  std::vector<std::string> names;
  std::vector<std::pair<int, int>> links;
  for (int i = 0; i < 60; ++i) {
    names.push_back(name_of(i));
    if (i > 0) links.emplace_back(i - 1, i);
  }
  const std::vector<std::string_view> views(names.begin(), names.end());
  std::map<std::string, int> groups;
  for (const std::string_view group : Fold(views, links, {})) ++groups[std::string(group)];
  return groups;
}

TEST(FoldingTest, NamesFoldToTheFinestLevelThatFits) {
  const auto pytorch = FoldChain([](int i) {
    return "/stage" + std::to_string(i / 30) + "/block." + std::to_string(i / 6) + "/op" +
           std::to_string(i);
  });
  EXPECT_EQ(pytorch.size(), 10);
  EXPECT_EQ(pytorch.at("/stage1/block.9"), 6);

  const auto keras = FoldChain(
      [](int i) { return "net/block" + std::to_string(i / 6) + "_" + std::to_string(i) + "/op"; });
  EXPECT_EQ(keras.size(), 10);
  EXPECT_EQ(keras.at("net/block9"), 6);
}

TEST(FoldingTest, NodesAreNotGroupedByTheirKind) {
  const auto groups =
      FoldChain([](int i) { return "Op" + std::to_string(i % 10) + "_" + std::to_string(i); });
  EXPECT_EQ(groups.size(), 60);
}

TEST(PictureTest, AScopeIsOneBoxWithItsOpsAndWeights) {
  const Graph graph;
  Output y = Placeholder(graph, "x", kFloat32, {kAny, 50});
  const Output weights = Identity(Const(graph, Tensor::Zeros(kFloat32, {50, 50})));
  for (const char* name : {"first", "second"}) {
    const NameScope scope(graph, name);
    y = Relu(Relu(MatMul(y, weights)));
  }
  Group(graph, {y}, "done");

  const Diagram diagram = DrawGraph(graph, 1);
  EXPECT_THAT(ArrowsOf(diagram),
              ElementsAre("Placeholder > first", "first > second", "second ~ NoOp"));
  EXPECT_THAT(diagram.boxes[1].lines,
              ElementsAre("1 MatMul, 2 Relu", "float32[?,50], 10 kB of weights"));
  EXPECT_THAT(diagram.boxes[2].lines, Not(Contains(HasSubstr("weights"))));  // They are shared.
  EXPECT_EQ(DrawGraph(graph, {}).boxes.size(), 8);
}

TEST(PictureTest, AnOnnxNodeFoldsWithoutItsLabelOrWhatItLeftUnused) {
  using namespace onnx_text;
  const Graph graph = Must(Loaded(In("x", kFloat32, "1 2 3") + Op("flat", "Flatten", "x") +
                                  Op("y", "Relu", "flat") + Out("y")));
  EXPECT_THAT(ArrowsOf(DrawGraph(graph, 1)), ElementsAre("Placeholder > Reshape", "Reshape > y"));
}

TEST(PictureTest, ABrokenGraphIsDrawnWithItsUnsupportedOpsMarked) {
  const Graph graph = Must(LoadFromBytes(R"(
      node { name: 'c' op: 'Const' }
      node { name: 'a' op: 'Svd' input: 'b' input: 'c:4' }
      node { name: 'b' op: 'Identity' input: 'a' }
      node { name: 'd' op: 'Relu' input: 'absent' })",
                                         GraphFormat::kText));
  const Diagram diagram = DrawGraph(graph, {});
  for (const Box& box : diagram.boxes) {
    EXPECT_EQ(box.look == Box::Look::kUnsupported, box.title == "Svd") << box.title;
  }
  EXPECT_THAT(ArrowsOf(diagram), Contains("Svd > Identity"));
}

TEST(PictureTest, NamesStayText) {
  const std::string name = "</b>\"&\\N\n\xff\xc3\xa9";
  const std::string dot = ToDot(
      {name, {{.title = name, .subtitle = name, .lines = {name}, .frame = name}}, {{0, 0, name}}});
  EXPECT_EQ(Occurrences(dot, "&lt;/b&gt;&quot;&amp;\\\\N??\xc3\xa9"), 6);
  EXPECT_LT(ToDot({std::string(100'000, 'x')}).size(), 1000);
}

TEST(PictureTest, APlanHasItsFusedStepsAndGoesThroughViewsAndSegments) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny, 2});
  const Output flat = Reshape(Relu(MatMul(x, RandomFloats({2, 2}))), {-1});
  const Output y = Identity(Exp(DynamicPartition(flat, {0, 1}, 2)[0]), "y");
  const Session session(graph);
  const Plan plan = Must(session.Compile({{x}, {y}}));
  const Tensor inputs[] = {RandomFloats({1, 2})};
  const RunProfile profile = Must(plan.Profile(inputs, 1));

  const std::vector<StepView> steps = Must(PlanAccess::View(plan, {{1, 2}}, profile)).steps;
  EXPECT_THAT(ArrowsOf(DrawPlan(steps, {})),
              ElementsAre("x > MatMul+Relu", "MatMul+Relu > DynamicPartition",
                          "DynamicPartition > Exp", "Exp > y"));
  EXPECT_THAT(DrawPlan(steps, {}).boxes[1].lines[0], testing::EndsWith("→ float32[1,2]"));
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(steps[i + 1].seconds, profile.steps[i].seconds);
    EXPECT_EQ(steps[i + 1].kernel, profile.steps[i].kernel);
  }
}

TEST(PictureTest, StepsShowTheirDevicesAndTheirShareOfTheTime) {
  using enum StepView::Kind;
  const StepView steps[] = {{.kind = kFeed, .name = "x"},
                            {.kind = kUpload, .device = kGpu},
                            {kWork, "layer/a", "A", "fast rows=6", kGpu, {}, {0}, 0.003},
                            {.kind = kDownload, .device = kGpu},
                            {.kind = kWait, .device = kGpu},
                            {kWork, "layer/b", "B", "slow", kCpu, {}, {2}, 0.006}};
  const Diagram diagram = DrawPlan(steps, 1);
  EXPECT_THAT(ArrowsOf(diagram), UnorderedElementsAre("x > A upload", "A > B download"));
  EXPECT_THAT(diagram.boxes[1].lines, ElementsAre("gpu fast", "3.00 ms, 33.3%"));
  EXPECT_EQ(diagram.boxes[1].heat, 0.5);
  EXPECT_THAT(ToDot(diagram), AllOf(HasSubstr("label=<layer>"), HasSubstr("n1; n2; }")));
}

}  // namespace
}  // namespace weir::picture
