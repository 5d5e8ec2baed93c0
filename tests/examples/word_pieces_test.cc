#include "weir/examples/embedding/word_pieces.h"

#include <fstream>

#include "weir/tests/testing.h"

namespace examples {
namespace {

using testing::ElementsAre;
using weir::FailsWith;

weir::Result<WordPieces> Read(const std::string& lines) {
  const std::string path = testing::TempDir() + "vocab.txt";
  std::ofstream(path) << lines;
  return WordPieces::Read(path);
}

TEST(WordPieces, TakeTheLongestPieceThatFits) {
  const WordPieces pieces =
      weir::Must(Read("[UNK]\n[CLS]\n[SEP]\nplay\r\nplayer\n##s\n##ing\n,\n"));
  EXPECT_THAT(pieces.Encode(" Players,playing\tplayed"), ElementsAre(1, 4, 5, 7, 3, 6, 0, 2));
  EXPECT_THAT(pieces.Encode(""), ElementsAre(1, 2));
}

TEST(WordPieces, NeedAVocabulary) {
  EXPECT_THAT(Read("[CLS]\n"), FailsWith("has no token [SEP]"));
  EXPECT_THAT(WordPieces::Read("absent.txt"), FailsWith("Cannot open absent.txt"));
}

}  // namespace
}  // namespace examples
