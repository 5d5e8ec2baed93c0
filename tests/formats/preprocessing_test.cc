// A SavedModel with tables, an asset and examples. See data/make_saved_models.py.

#include <fstream>

#include "weir/tests/testing.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr const char* kPreprocessing = "tests/formats/data/preprocessing";

// Examples whose feature "text" has one short string.
Tensor ExamplesWith(std::vector<std::string> texts) {
  const auto field = [](char number, const std::string& bytes) {
    return std::string{static_cast<char>(number * 8 + 2), static_cast<char>(bytes.size())} + bytes;
  };
  for (std::string& text : texts)
    text = field(1, field(1, field(1, "text") + field(2, field(1, field(1, text)))));
  return Tensor::Of(texts, {std::ssize(texts)});
}

TEST(Preprocessing, TablesComeFromAssetsAndTheCheckpointAndAreSaved) {
  const Graph loaded = Must(Load(kPreprocessing));
  for (const Graph& graph :
       {loaded, Must(LoadFromBytes(Must(SaveToBytes(loaded)))),
        Must(Freeze(Session(loaded), {{{"records", "records"}}, {{"total", "total"}}}))}) {
    const auto totals = Must(Session(graph).Run(
        {{"records", ExamplesWith({"wine bread wine", "", "lead gold"})}}, {"total"}));
    EXPECT_THAT(Elements(totals[0]), ElementsAre(40.5, 0, 300));
  }
}

TEST(Preprocessing, ABadRowIsNamedAndTheSessionGoesOn) {
  const Session session(Must(Load(kPreprocessing)));
  Tensor records = ExamplesWith({"wine", "gold"});
  Must(records.mutable_view<std::string>())[1].pop_back();
  EXPECT_THAT(session.Run({{"records", records}}, {"total"}),
              FailsWith("row 1 is no serialised example"));
  EXPECT_THAT(Elements(Must(session.Run({{"records", ExamplesWith({"wine"})}}, {"total"}))[0]),
              ElementsAre(20));
}

TEST(Preprocessing, IsPrunedWhenItsResultIsFed) {
  const Graph graph = Must(Load(kPreprocessing));
  const std::vector<NodeView> nodes = NodeView::AllOf(graph);
  const auto ids = std::ranges::find_if(nodes, [](const NodeView& node) {
    return node.op() == "LookupTableFindV2" && node.outputs()[0].dtype() == kInt64;
  });
  ASSERT_NE(ids, nodes.end());
  const Session session(graph);
  EXPECT_THAT(Elements(Must(session.Run({{ids->outputs()[0], Tensor::Of<int64_t>({2, 0}, {1, 2})}},
                                        {"total"}))[0]),
              ElementsAre(300.5));
  EXPECT_THAT(session.Run({}, {"total"}), FailsWith("it must be fed"));
}

TEST(Preprocessing, MapsOverRaggedRows) {
  const Session session(Must(Load(kPreprocessing, {"by_rows"})));
  const Tensor text = Tensor::Of<std::string>({"gold wine gold", "bread", "wine lead"}, {3});
  EXPECT_THAT(Elements<int64_t>(Must(session.Run({{"text", text}}, {"sums"}))[0]),
              ElementsAre(3, 5, -9, -9, 0, -9));
}

TEST(Preprocessing, UpdatesPartsOfAVariableOrNone) {
  const Session session(Must(Load(kPreprocessing, {"restock"})));
  EXPECT_THAT(session.Run({{"at", Tensor::Scalar(3)}}, {"stock"}), FailsWith("3"));
  EXPECT_THAT(Elements<int32_t>(Must(session.store().Get("stock"))), ElementsAre(0, 0, 0));
  EXPECT_THAT(Elements<int32_t>(Must(session.Run({{"at", Tensor::Scalar(1)}}, {"stock"}))[0]),
              ElementsAre(0, 15, 6));
}

TEST(Preprocessing, AnAssetMustBeThereAndInTheFolder) {
  const fs::path folder = fs::path(testing::TempDir()) / "preprocessing",
                 asset = folder / "assets/words.txt";
  for (const fs::path& file : fs::recursive_directory_iterator(kPreprocessing)) {
    const fs::path copy = folder / file.lexically_relative(kPreprocessing);
    fs::create_directories(copy.parent_path());
    if (!fs::is_directory(file) && copy != asset) fs::copy_file(file, copy);
  }
  fs::create_directories(asset.parent_path());
  EXPECT_THAT(Load(folder), FailsWith("the file 'assets/words.txt'"));
  std::ofstream(folder / "../elsewhere.txt") << "secret\n";
  fs::create_symlink(folder / "../elsewhere.txt", asset);
  EXPECT_THAT(Load(folder), FailsWith("outside the model's folder"));
}

}  // namespace
}  // namespace weir
