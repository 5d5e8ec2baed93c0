#include <atomic>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using namespace std::string_literals;

Tensor Words(const std::vector<std::string>& words) {
  return Tensor::Of(words, {std::ssize(words)});
}
Tensor Ids(const std::vector<int64_t>& ids) { return Tensor::Of(ids, {std::ssize(ids)}); }

// A table from strings to int64, with a node for each thing that it can do.
struct Vocabulary {
  explicit Vocabulary(std::string_view op, const SessionOptions& options = {})
      : table(
            AddOp(graph, op, {},
                  {{"key_dtype", kString}, {"value_dtype", kInt64}, {"shared_name", "words"s}})[0]),
        session(graph, options) {}

  Result<std::vector<Tensor>> Find(const std::vector<std::string>& words) const {
    return session.Run({{keys, Words(words)}}, {found});
  }
  std::vector<int64_t> IdsOf(const std::vector<std::string>& words) const {
    return Elements<int64_t>(Must(Find(words))[0]);
  }

  Status Write(const Output& op, const std::vector<std::string>& words,
               const std::vector<int64_t>& ids = {}) const {
    return session.Run({{keys, Words(words)}, {values, Ids(ids)}}, {}, {op}).status();
  }

  Status Read(std::string_view text, int64_t key = -2, int64_t value = -1,
              int64_t size = -1) const {
    const fs::path path = fs::path(testing::TempDir()) / "words.txt";
    std::ofstream(path, std::ios::binary) << text;
    return session
        .Run({}, {},
             AddOp(graph, "InitializeTableFromTextFileV2", {table, Tensor::Scalar(path.native())},
                   {{"key_index", key}, {"value_index", value}, {"vocab_size", size}}))
        .status();
  }

  const Graph graph;
  const Output table, keys = Placeholder(graph, "keys", kString, {kAny}),
                      values = Placeholder(graph, "values", kInt64, {kAny});
  const Output found =
      AddOp(graph, "LookupTableFindV2", {table, keys, Tensor::Scalar<int64_t>(-1)})[0];
  const Output import = AddOp(graph, "LookupTableImportV2", {table, keys, values})[0];
  const Output insert = AddOp(graph, "LookupTableInsertV2", {table, keys, values})[0];
  const Output remove = AddOp(graph, "LookupTableRemoveV2", {table, keys})[0];
  const Output size = AddOp(graph, "LookupTableSizeV2", {table})[0];
  const Session session;
};

TEST(Table, ThatIsStaticIsFilledOnce) {
  const Vocabulary words("HashTableV2");
  EXPECT_THAT(words.Find({"a"}), FailsWith("its initialiser has not been run"));
  EXPECT_THAT(words.Write(words.import, {"a", "b", "a"}, {1, 2, 3}),
              FailsWith("the key 'a' has different values in entries 0 and 2"));
  EXPECT_THAT(words.Write(words.import, {"a", "b", "a"}, {1, 2, 1}), IsOk());
  EXPECT_THAT(words.Write(words.import, {"b", "a"}, {2, 1}), IsOk());
  EXPECT_THAT(words.Write(words.import, {"a"}, {1}), FailsWith("with other entries"));
  EXPECT_THAT(words.Write(words.insert, {"c"}, {3}), FailsWith("not mutable"));
  EXPECT_THAT(words.IdsOf({"b", "c", "a", "a\0"s, ""}), ElementsAre(2, -1, 1, -1, -1));
}

TEST(Table, MasksTheWordsOfATextWithNoKernel) {
  const Vocabulary words("HashTableV2");
  ASSERT_THAT(words.Write(words.import, {"a", "b", "<pad>"}, {1, 2, 3}), IsOk());
  const Graph& graph = words.graph;
  const Output tokens = AddOp(graph, "StringSplitV2", {words.keys, Tensor::Scalar(" "s)})[1];
  const Output ids =
      AddOp(graph, "LookupTableFindV2", {words.table, tokens, Tensor::Scalar<int64_t>(-1)})[0];
  const Output masked = Select(Equal(tokens, Tensor::Scalar("<pad>"s)), 0, ids);
  const Plan plan = Must(words.session.Compile({{words.keys}, {masked}}));
  EXPECT_THAT(Elements<int64_t>(Must(plan.Run({Words({"b <pad> c", "<pad> a"})}))[0]),
              ElementsAre(2, 0, -1, 0, 1));
  EXPECT_THAT(Must(plan.Describe({{2}})), testing::Not(testing::HasSubstr("SelectV2 '")));
}

TEST(Table, ThatIsMutableBehavesAsAMap) {
  const Vocabulary words("MutableHashTableV2");
  std::map<std::string, int64_t> model;
  std::mt19937 random(1);
  for (int64_t step = 0; step < 300; ++step) {
    std::vector<std::string> keys(random() % 9);
    std::vector<int64_t> ids;
    for (std::string& key : keys) {  // On both sides of the length that a slot holds.
      key = absl::StrCat(std::string(12 + random() % 6, 'x'), random() % 20);
      ids.push_back(step * 10 + std::ssize(ids));
    }
    const std::vector<int64_t> before = words.IdsOf(keys);
    for (size_t i = 0; i < keys.size(); ++i)
      EXPECT_EQ(before[i], model.contains(keys[i]) ? model[keys[i]] : -1);
    const bool imports = step % 100 == 50, removes = step % 3 == 0;
    ASSERT_THAT(words.Write(imports   ? words.import
                            : removes ? words.remove
                                      : words.insert,
                            keys, ids),
                IsOk());
    if (imports) model.clear();
    for (size_t i = 0; i < keys.size(); ++i) {
      model[keys[i]] = ids[i];
      if (removes && !imports) model.erase(keys[i]);
    }
    EXPECT_THAT(Elements<int64_t>(Must(words.session.Run({}, {words.size}))[0]),
                ElementsAre(model.size()));
  }
  EXPECT_THAT(words.Write(words.insert, {"new", "words"}, {1}), FailsWith("must be int64[2]"));
  EXPECT_THAT(words.IdsOf({"new"}), ElementsAre(-1));
}

TEST(Table, HoldsTensorsUnderIntegers) {
  const Graph graph;
  const Output table =
      AddOp(graph, "MutableHashTableOfTensorsV2", {},
            {{"key_dtype", kInt64}, {"value_dtype", kFloat32}, {"value_shape", Shape{2}}})[0];
  const Session session(graph);
  Must(session.Run({}, {},
                   AddOp(graph, "LookupTableInsertV2",
                         {table, Ids({0, -7}), Tensor::Of({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2})})));
  EXPECT_THAT(Elements(Must(session.Run(
                  {}, AddOp(graph, "LookupTableFindV2",
                            {table, Ids({-7, 1, 0}), Tensor::Of({8.0F, 9.0F}, {2})})))[0]),
              ElementsAre(3, 4, 8, 9, 1, 2));
  EXPECT_THAT(session.Run({}, AddOp(graph, "LookupTableFindV2", {table, Ids({0}), 0.0F})),
              FailsWith("the table's values are float32[2]"));
  const auto exported = Must(session.Run({}, AddOp(graph, "LookupTableExportV2", {table},
                                                   {{"Tkeys", kInt64}, {"Tvalues", kFloat32}})));
  EXPECT_THAT(Elements<int64_t>(exported[0]), ElementsAre(0, -7));
  EXPECT_THAT(Elements(exported[1]), ElementsAre(1, 2, 3, 4));
}

TEST(Table, IsSharedThroughTheStoreAndEachInsertionIsSeenWhole) {
  const VariableStore store;
  const Vocabulary writer("MutableHashTableV2", {.store = store}),
      reader("MutableHashTableV2", {.store = store});
  std::atomic<int> torn = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 300; ++i) {
        const std::vector<int64_t> ids = reader.IdsOf({"a", "b"});
        torn += ids[0] != ids[1];
      }
    });
  }
  for (int64_t i = 0; i < 300; ++i)
    ASSERT_THAT(writer.Write(writer.insert, {"a", absl::StrCat(i), "b"}, {i, i, i}), IsOk());
  threads.clear();
  EXPECT_EQ(torn, 0);
  EXPECT_THAT(reader.IdsOf({"a", "17"}), ElementsAre(299, 17));
  EXPECT_THAT(Vocabulary("HashTableV2", {.store = store}).Find({"a"}),
              FailsWith("another kind of table"));
}

TEST(Table, IsKeptByACheckpointAndByFreeze) {
  const fs::path path = fs::path(testing::TempDir()) / "table.safetensors";
  const Vocabulary words("MutableHashTableV2"), fresh("MutableHashTableV2");
  ASSERT_THAT(words.Write(words.insert, {"", "a\0b"s, "gone"}, {1, 2, 3}), IsOk());
  ASSERT_THAT(words.Write(words.remove, {"gone"}), IsOk());
  ASSERT_THAT(SaveCheckpoint(words.session, path), IsOk());
  const Graph frozen =
      Must(Freeze(words.session, {{{"keys", words.keys}}, {{"ids", words.found}}}));
  ASSERT_THAT(words.Write(words.insert, {"", "gone"}, {8, 9}), IsOk());
  const std::vector<std::string> all = {"", "a\0b"s, "gone"};
  for (const Vocabulary* restored : {&words, &fresh}) {
    ASSERT_THAT(RestoreCheckpoint(restored->session, path), IsOk());
    EXPECT_THAT(restored->IdsOf(all), ElementsAre(1, 2, -1));
  }
  EXPECT_THAT(Elements<int64_t>(Must(Session(frozen).Run({{"keys", Words(all)}}, {"ids"}))[0]),
              ElementsAre(1, 2, -1));
  EXPECT_THAT(RestoreCheckpoint(Session(Graph()), path), FailsWith("it has 'table:words/keys'"));
}

TEST(VocabularyFile, MayBeSavedInAnyWay) {
  for (const char* text : {"a\nb c\n", "a\nb c", "a\r\nb c\r\n",
                           "\xEF\xBB\xBF"
                           "a\nb c\n\n"}) {
    const Vocabulary words("HashTableV2");
    ASSERT_THAT(words.Read(text), IsOk());
    EXPECT_THAT(words.IdsOf({"b c", "a", ""}), ElementsAre(1, 0, -1));
  }
}

TEST(VocabularyFile, ThatIsWrongIsNamedWithItsLine) {
  const Vocabulary words("HashTableV2");
  EXPECT_THAT(words.Read("a\n\nb\n"), FailsWith("words.txt': line 2: it is empty"));
  EXPECT_THAT(words.Read("a\t1\nb\tx\n", 0, 1), FailsWith("line 2: 'x' is no number"));
  EXPECT_THAT(words.Read("a\t1\nb\n", 0, 1), FailsWith("line 2: 'b' has no column 1"));
  EXPECT_THAT(words.Read("a\n", -2, -1, 2), FailsWith("it has 1 line, not 2"));
  EXPECT_THAT(words.Read("\xFF\xFE"
                         "a\0\n\0"s),
              FailsWith("UTF-16"));
  ASSERT_THAT(words.Read("x\ta\t 7\nx\tb\t8\nunread", 1, 2, 2), IsOk());
  EXPECT_THAT(words.IdsOf({"a", "b"}), ElementsAre(7, 8));
}

TEST(Files, AreForGraphsThatTheProgramBuilds) {
  const fs::path path = fs::path(testing::TempDir()) / "new/note.txt";
  const Graph graph;
  const Output write =
      AddOp(graph, "WriteFile", {Tensor::Scalar(path.native()), Tensor::Scalar("a\0b"s)}, {},
            {"write"})[0];
  const Output read = AddOp(graph, "ReadFile", {Tensor::Scalar(path.native())}, {}, {"read"})[0];
  const Graph loaded = Must(LoadFromBytes(Must(SaveToBytes(graph))));
  EXPECT_THAT(Session(loaded).Run({}, {}, {"write"}),
              FailsWith("a loaded model may not read or write files"));
  EXPECT_THAT(Session(graph).Run({}, {read}), FailsWith("note.txt"));
  Must(Session(graph).Run({}, {}, {write}));
  EXPECT_THAT(Elements<std::string>(Must(Session(graph).Run({}, {read}))[0]), ElementsAre("a\0b"s));
  EXPECT_THAT(Session(loaded).Run({}, {"read"}),
              FailsWith("a loaded model may not read or write files"));
}

TEST(Files, OfALoadedGraphMustLieInItsFolder) {
  const fs::path root = fs::path(testing::TempDir()) / "assets", model = root / "model/graph.pbtxt";
  fs::create_directories(model.parent_path());
  std::ofstream(root / "secret.txt") << "secret\n";
  std::ofstream(root / "model/own.txt") << "own\n";
  fs::create_symlink(root / "secret.txt", root / "model/link.txt");
  // The file claims another folder as its own.
  const std::string text = absl::StrCat(R"(
    node { name: 'path' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }
    node { name: 'table' op: 'HashTableV2' attr { key: 'key_dtype' value { type: DT_STRING } }
           attr { key: 'value_dtype' value { type: DT_INT64 } } }
    node { name: 'fill' op: 'InitializeTableFromTextFileV2' input: ['table', 'path']
           attr { key: 'key_index' value { i: -2 } } attr { key: 'value_index' value { i: -1 } }
           attr { key: '_weir_model_path' value { s: ')",
                                        (root / "graph.pb").native(), "' } } }");
  std::ofstream(model) << text;
  const auto fill = [](const Graph& graph, const fs::path& path) {
    return Session(graph).Run({{"path", Tensor::Scalar(path.native())}}, {}, {"fill"});
  };
  const Graph graph = Must(Load(model));
  for (const fs::path& path : {fs::path("own.txt"), root / "model/own.txt"})
    EXPECT_THAT(fill(graph, path), IsOk());
  for (const fs::path& path :
       {fs::path("../secret.txt"), root / "secret.txt", fs::path("link.txt")})
    EXPECT_THAT(fill(graph, path), FailsWith("outside the model's folder"));
  EXPECT_THAT(fill(Must(LoadFromBytes(text, GraphFormat::kText)), "secret.txt"),
              FailsWith("may read no file"));
  EXPECT_EQ(Occurrences(Must(SaveToBytes(graph)), root.native()), 0);
}

}  // namespace
}  // namespace weir
