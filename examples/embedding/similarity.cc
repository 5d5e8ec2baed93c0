// Embeds sentences with a pretrained BERT-like model in ONNX, such as all-MiniLM-L6-v2, and prints
// how alike each is to the others.

#include <algorithm>
#include <iostream>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "weir/examples/embedding/word_pieces.h"
#include "weir/weir.h"

namespace {

using weir::Output;
using weir::Result;
using weir::Tensor;

// A loaded graph can grow. This adds the mean over each sentence's tokens, and the cosines between
// those means.
Output Cosines(const weir::Graph& model) {
  const Output mask = ExpandDims(Cast(model.Find("attention_mask"), weir::kFloat32), 2);
  const Output sums = Sum(model.Find("last_hidden_state") * mask, 1);
  const Output directions = sums * Rsqrt(Sum(Square(sums), 1, {.keep_dims = true}));
  return MatMul(directions, directions, {.transpose_b = true});
}

// One batch, in which the shorter sentences are padded.
std::vector<weir::Feed> Feeds(const weir::Graph& model,
                              const std::vector<std::vector<int64_t>>& sentences) {
  const size_t length = std::ranges::max(sentences, {}, &std::vector<int64_t>::size).size();
  std::vector<int64_t> ids, mask;
  for (const std::vector<int64_t>& tokens : sentences) {
    for (size_t i = 0; i < length; ++i) {
      ids.push_back(i < tokens.size() ? tokens[i] : 0);
      mask.push_back(i < tokens.size());
    }
  }
  const weir::Shape shape = {std::ssize(sentences), static_cast<int64_t>(length)};
  std::vector<weir::Feed> feeds = {{"input_ids", Tensor::Of(ids, shape)},
                                   {"attention_mask", Tensor::Of(mask, shape)}};
  if (const Output types = model.Find("token_type_ids"); types.ok()) {
    feeds.push_back({types, Tensor::Zeros(weir::kInt64, shape)});
  }
  return feeds;
}

weir::Status Compare(const char* model_path, const char* vocabulary_path,
                     std::span<char*> sentences) {
  const Result<weir::Graph> model = weir::Load(model_path);
  if (!model.ok()) return model.status();
  const Result<examples::WordPieces> pieces = examples::WordPieces::Read(vocabulary_path);
  if (!pieces.ok()) return pieces.status();

  std::vector<std::vector<int64_t>> tokens;
  for (const char* sentence : sentences) tokens.push_back(pieces->Encode(sentence));
  const Output cosines = Cosines(*model);
  const auto fetched = weir::Session(*model).Run(Feeds(*model, tokens), {cosines});
  if (!fetched.ok()) return fetched.status();

  const auto table = fetched->front().view<float>();
  if (!table.ok()) return table.status();
  for (size_t row = 0; row < sentences.size(); ++row) {
    for (size_t column = 0; column < sentences.size(); ++column) {
      std::cout << absl::StreamFormat("%6.3f ", (*table)(row, column));
    }
    std::cout << " " << sentences[row] << "\n";
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: similarity MODEL.onnx VOCAB.txt SENTENCE...\n";
    return 2;
  }
  const weir::Status status = Compare(argv[1], argv[2], std::span(argv + 3, argv + argc));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
