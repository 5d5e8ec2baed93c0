// The examples of fine-tuning, on tiny models.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "weir/examples/finetuning/byte_pairs.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/generate/decoders.h"
#include "weir/tests/nn/encoder.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kIds[] =
    R"({"a": 1, "b": 2, "\u0120": 3, "ab": 4, "\u0120ab": 5, "7": 6, "\u010a": 7, "\u00c3": 8, "\u00a9": 9})";
constexpr char kMerges[] = "#version: 0.2\r\na b\r\n\u0120 ab\r\n";

TEST(BytePairs, MergeWithinWords) {
  const examples::BytePairs pairs = Must(examples::BytePairs::Parse(kIds, kMerges));
  EXPECT_THAT(pairs.Encode("ba  ab 77\n\u00e9"), ElementsAre(2, 1, 3, 5, 3, 6, 6, 7, 8, 9));
  EXPECT_EQ(pairs.Decode(5) + pairs.Decode(7), " ab\n");
  EXPECT_THAT(examples::BytePairs::Parse("a b", ""), FailsWith("not a JSON object"));
}

class FinetuningExample : public testing::Test {
 protected:
  void Put(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name) << bytes;
  }

  std::string Printed(const std::string& command) const {
    const std::string line = "cd " + folder.native() + " && " + fs::absolute("examples").native() +
                             "/" + command + " >printed 2>&1";
    const int status =
        std::system(line.c_str());  // NOLINT(bugprone-command-processor,concurrency-mt-unsafe)
    std::string printed = (std::ostringstream() << std::ifstream(folder / "printed").rdbuf()).str();
    EXPECT_EQ(status, 0) << printed;
    return printed;
  }

  const fs::path folder = testing::TempDir();
};

TEST_F(FinetuningExample, TheManualsProgramExportsItsModel) {
  Put("model.onnx", EncoderFile());
  const std::vector<Feed> feeds = EncoderFeeds();
  for (const auto& [name, values] : {std::pair("input_ids", feeds[0].value),
                                     {"attention_mask", feeds[1].value},
                                     {"labels", Tensor::Of<int64_t>({3, 0, 1}, {3})}}) {
    ASSERT_THAT(SaveNpy(values, folder / (std::string(name) + ".npy")), IsOk());
  }
  Printed("finetune");
  const Graph tuned = Must(Load(folder / "tuned.onnx"));
  EXPECT_THAT(
      Elements<int64_t>(Must(Session(tuned).Run(feeds, {ArgMax(tuned.Find("logits"), 1)}))[0]),
      ElementsAre(3, 0, 1));
}

TEST_F(FinetuningExample, ClassifyLearnsItsTopics) {
  Put("model.onnx", EncoderFile());
  Put("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\nbread\njudge\nand\n");
  for (const std::string word : {"bread", "judge"}) {
    std::string texts;
    for (int i = 0; i < 100; ++i)
      texts.append(word).append(i % 2 == 0 ? " and " + word : "").append("\n%\n");
    Put(word, texts);
  }
  EXPECT_THAT(
      Printed("finetuning/classify . --topics=bread,judge --lora_rank=4 --nogpu --epochs=3"),
      HasSubstr("accuracy 100.0%"));
  EXPECT_THAT(Load(folder / "classifier/model.onnx"), IsOk());
}

TEST_F(FinetuningExample, ImitateRepeatsItsText) {
  Put("model.onnx", onnx_text::Serialized(DecoderText(Spelling::kPlain)));
  Put("vocab.json", kIds);
  Put("merges.txt", kMerges);
  std::string text;
  for (int i = 0; i < 40; ++i) text += "ba ab7\n";
  Put("text", text);
  EXPECT_THAT(Printed("finetuning/imitate text '--layers=*' --tokens=32 --steps=60"),
              HasSubstr(text.substr(0, 35)));
  EXPECT_THAT(LoadSafetensors(folder / "imitation/adapters.safetensors"), IsOk());
}

}  // namespace
}  // namespace weir
