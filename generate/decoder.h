#ifndef WEIR_GENERATE_DECODER_H_
#define WEIR_GENERATE_DECODER_H_

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/generate/generator.h"
#include "weir/generate/stateful_runner.h"

namespace weir {

// One step of a language model: which inputs it needs made, and what is to be fetched.
class Decoder {
 public:
  using Context = std::map<std::string, Tensor>;

  static Result<Decoder> Of(const Graph& graph);

  const Graph& graph() const { return graph_; }

  // From all the logits, the last position's in float32, and then the likeliest token.
  static std::array<Output, 2> Choices(const Output& logits);

  // It fetches the logits twice. Their Choices are to take those places.
  PlanSpec Spec() const;
  StateOptions State(const GeneratorOptions& options) const;

  // The most tokens that one run should take.
  int64_t most_tokens() const { return most_tokens_; }

  // The inputs that are neither made here nor carried.
  std::vector<std::string> ContextNames() const;

  // A tensor for each feed, for that many tokens. Write then fills in those that depend on them.
  Result<std::vector<Tensor>> Allocate(int64_t tokens, const Context& context) const;
  Status Write(std::span<const int64_t> tokens, int64_t position, std::span<Tensor> inputs) const;

  // What the accumulated input of that name has after a prompt. Empty if there is no such input.
  std::optional<Tensor> SoFar(const std::string& name, std::span<const Tensor> inputs) const;

 private:
  enum class Role : uint8_t { kTokens, kMask, kPositions, kContext };
  struct Feed {
    Output input;
    Role role;
  };

  explicit Decoder(const Graph& graph) : graph_(graph) {}

  Graph graph_;
  std::vector<Feed> feeds_;
  std::vector<Carry> carried_;
  Output logits_;
  int64_t most_tokens_ = 0;
};

}  // namespace weir

#endif  // WEIR_GENERATE_DECODER_H_
