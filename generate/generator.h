#ifndef WEIR_GENERATE_GENERATOR_H_
#define WEIR_GENERATE_GENERATOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/session/session.h"

namespace [[gnu::visibility("default")]] weir {

struct GeneratorOptions {
  SessionOptions session;
  int64_t capacity = 2048;  // The most tokens of a prompt and its continuation.
  bool float16_cache = false;
  std::optional<Graph> encoder;  // Of an encoder-decoder model.
};

struct GenerateOptions {
  int64_t max_tokens = 128;
  // 0 takes the likeliest token. Otherwise the logits are divided by it, and a token is drawn.
  float temperature = 0;
  int top_k = 0;    // If above 0, it is drawn from that many of the likeliest.
  float top_p = 1;  // It is drawn from the fewest of those whose chances come to this much.
  // Above 1, it makes the tokens that the prompt and the continuation already have less likely.
  float repetition_penalty = 1;
  uint64_t seed = 0;
  std::vector<int64_t> stop_tokens;  // Each ends the continuation, as its last token.
  // It is given each token as soon as that is chosen, and returns whether to go on.
  std::function<bool(int64_t token)> on_token;
};

// Continues a sequence of token ids with a language model, for one thread at a time. The model's
// inputs and outputs have the names that Hugging Face's exporters give them.
class Generator {
 public:
  static Result<Generator> Create(const Graph& model, const GeneratorOptions& options = {});

  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // Gives the model's other inputs their values, by name, and runs the encoder if there is one.
  Status SetContext(const std::map<std::string, Tensor>& inputs);

  // Returns the new tokens. As far as the prompt begins like the last prompt and its continuation,
  // it is not computed again.
  Result<std::vector<int64_t>> Generate(std::span<const int64_t> prompt,
                                        const GenerateOptions& options = {});

  // The steps that one token takes, as Plan::Describe gives them.
  Result<std::string> Describe() const;

 private:
  struct State;

  explicit Generator(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace weir

#endif  // WEIR_GENERATE_GENERATOR_H_
