// The code of docs/finetuning.md.

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "absl/strings/ascii.h"
#include "weir/tests/nn/encoder.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

TEST(FinetuningManual, ItsCodeIsHereOrInTheExample) {
  std::set<std::string> compiled;
  for (const char* path : {"tests/nn/manual_test.cc", "examples/finetune.cc"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
      compiled.emplace(absl::StripAsciiWhitespace(line));
  }
  std::ifstream manual("docs/finetuning.md");
  bool in_code = false;
  int checked = 0;
  for (std::string line; std::getline(manual, line);) {
    if (line.starts_with("```")) {
      in_code = line == "```cpp";
    } else if (in_code) {
      EXPECT_TRUE(compiled.contains(std::string(absl::StripAsciiWhitespace(line)))) << line;
      ++checked;
    }
  }
  EXPECT_GT(checked, 30);
}

TEST(FinetuningManual, ItsCodeRuns) {
  const Graph model = LoadEncoder();
  const std::filesystem::path path = testing::TempDir() + "/manual.safetensors";
  std::ostringstream out;
  for (const nn::WeightInfo& weight : nn::Weights(model)) {
    out << weight.name << ' ' << weight.value.shape() << '\n';
    for (const std::string& layer : weight.layers) out << "  " << layer << '\n';
  }
  EXPECT_THAT(out.str(), testing::HasSubstr(" [64,64]\n  /layer.0/query/MatMul\n"));

  Result<Graph> all = nn::MakeTrainable(model);
  Result<Graph> top = nn::MakeTrainable(model, {{"*/layer.[1-5]"}, {"*.bias"}});
  EXPECT_EQ(Variables(Must(all)).size(), 25);
  EXPECT_EQ(Variables(Must(top)).size(), 6);

  Output table = nn::Weights(model)[0].value;
  Result<Graph> scaled = ReplaceOutputs(model, {{table, table * Variable(model, "gain", 1.0)}});
  EXPECT_EQ(Variables(Must(scaled)).size(), 1);

  Graph graph = *nn::AddLora(model, {{"*/query", "*/value"}}, {.rank = 4, .alpha = 8});
  const Output logits = nn::Dense("head", 50)(graph.Find("last_hidden_state"));
  const Output labels = graph.Find("input_ids");
  Output loss = nn::SoftmaxCrossEntropy(logits, labels, {.ignored_label = -100, .smoothing = 0.1});
  Output step = nn::Minimize(loss, nn::AdamW(), {.accumulate = 8, .recompute = {"*/layer.*"}});
  const Session session(graph);
  EXPECT_THAT(session.Run(EncoderFeeds(), {loss}, {step}), IsOk());

  Status saved = nn::SaveAdapters(session, path);
  Result<Metadata> restored = nn::RestoreAdapters(session, path);
  EXPECT_THAT(saved, IsOk());
  EXPECT_THAT(restored, IsOk());
}

}  // namespace
}  // namespace weir
