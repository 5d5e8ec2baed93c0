#include "weir/tests/generate/decoders.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using absl::StrCat;
using namespace onnx_text;  // NOLINT(google-build-using-namespace)

constexpr int64_t kWidth = 96, kHeads = 6, kGroups = 2, kDepth = 16, kLongest = 512;

class DecoderWriter {
 public:
  explicit DecoderWriter(Spelling spelling) : spelling_(spelling) {
    text_ = In("input_ids", kInt64, "batch new") + In("attention_mask", kInt64, "batch total");
    if (spelling != Spelling::kFused) text_ += In("position_ids", kInt64, "batch new");
    std::string x = Add("Gather", {Random({kVocabulary, kWidth}, 1), "input_ids"});
    AddShared(x);
    for (const std::string layer : {"0", "1"}) {
      x = Add("Add", {x, Dense(Attend(Norm(x), layer), kWidth, kWidth)});
      const std::string normed = Norm(x), gate = Dense(normed, kWidth, 112);
      const std::string swish = Add("Mul", {gate, Add("Sigmoid", {gate})});
      x = Add("Add", {x, Dense(Add("Mul", {swish, Dense(normed, kWidth, 112)}), 112, kWidth)});
    }
    text_ += Op("logits", "Identity", Dense(Norm(x), kWidth, kVocabulary)) + Out("logits");
  }

  const std::string& text() const { return text_; }

 private:
  std::string Add(std::string_view op, const std::vector<std::string>& inputs,
                  std::string_view fields = "") {
    std::string name = StrCat("v", count_++), listed;
    for (const std::string& input : inputs) listed += input + " ";
    text_ += Op(name, op, listed, fields);
    return name;
  }

  std::string Constant(const Tensor& value) {
    std::string name = StrCat("c", count_++);
    text_ += Weight(name, value);
    return name;
  }
  std::string Number(int64_t number) { return Constant(Tensor::Scalar(number)); }
  std::string List(const std::vector<int64_t>& numbers) {
    return Constant(Tensor::Of(numbers, {std::ssize(numbers)}));
  }
  std::string Real(float number) { return Constant(Tensor::Scalar(number)); }

  std::string Random(const Shape& shape, float scale) {
    std::vector<float> values(shape.num_elements());
    for (float& value : values)
      value = static_cast<float>(static_cast<int>(random_() % 129) - 64) / 64 * scale;
    return Constant(Tensor::Of(values, shape));
  }

  std::string Dim(const std::string& x, int64_t axis) {
    return Add("Gather", {Add("Shape", {x}), Number(axis)});
  }
  std::string Axes(const std::string& x, const std::vector<int64_t>& axes) {
    return Add("Unsqueeze", {x, List(axes)});
  }
  std::string Iota(const std::string& first, const std::string& end) {
    return Add("Range", {first, end, Number(1)});
  }
  std::string Cast(const std::string& x, int64_t to) { return Add("Cast", {x}, Attr("to", to)); }
  std::string Swapped(const std::string& x) {
    return Add("Transpose", {x}, ListAttr("perm", {0, 2, 1, 3}));
  }

  std::string Sizes(std::vector<std::string> scalars) {
    for (std::string& scalar : scalars) scalar = Axes(scalar, {0});
    return Add("Concat", scalars, Attr("axis", 0));
  }

  // As PyTorch writes it, with a -1 for a size that stays.
  std::string Expand(const std::string& x, const std::vector<std::string>& scalars) {
    const std::string sizes = Sizes(scalars), ones = List(std::vector<int64_t>(scalars.size(), 1));
    return Add("Expand",
               {x, Add("Where", {Add("Equal", {sizes, Add("Neg", {ones})}), ones, sizes})});
  }

  std::string Norm(const std::string& x) {
    return Add("SimplifiedLayerNormalization", {x, Random({kWidth}, 2)});
  }
  std::string Dense(const std::string& x, int64_t depth, int64_t columns) {
    return Add("MatMul", {x, Random({depth, columns}, 0.125F)});
  }

  std::string Angles(bool cosines) {
    std::vector<float> values;
    for (int i = 0; i < kLongest * kDepth / 2; ++i) {
      const int position = i / (kDepth / 2);
      const double angle = position * std::pow(0.5, i % (kDepth / 2));
      values.push_back(static_cast<float>(cosines ? std::cos(angle) : std::sin(angle)));
    }
    std::string table = Constant(Tensor::Of(values, {kLongest, kDepth / 2}));
    if (spelling_ == Spelling::kFused) return table;
    const std::string rows = Add("Gather", {table, "position_ids"});
    return Axes(Add("Concat", {rows, rows}, Attr("axis", -1)), {1});
  }

  void AddShared(const std::string& x) {
    cos_ = Angles(true);
    sin_ = Angles(false);
    if (spelling_ == Spelling::kFused) {
      last_ = Cast(Add("Sub", {Add("ReduceSum", {"attention_mask", List({1})}), List({1})}), 6);
      total_ = Cast(Dim("attention_mask", 1), 6);
      return;
    }
    const std::string past = Dim("past_key_values.0.key", 2), total = Add("Add", {past, Dim(x, 1)});
    const std::string keys = Axes(Iota(Number(0), total), {0, 1, 2}),
                      queries = Axes(Iota(past, total), {0, 1, 3});
    std::string seen =
        Add("LessOrEqual",
            {keys, spelling_ == Spelling::kOneAhead ? Add("Add", {queries, Number(1)}) : queries});
    if (spelling_ == Spelling::kWindow)
      seen = Add("And", {seen, Add("Greater", {keys, Add("Sub", {queries, Number(5)})})});
    const std::string kept = Cast("attention_mask", 9),
                      rows = Axes(Iota(Number(0), Dim(x, 0)), {1, 2, 3});
    const std::string places = Add("Add", {keys, Add("Mul", {rows, Dim(kept, 1)})});
    const std::string picked = Add("Gather", {Add("Flatten", {kept}, Attr("axis", 2)), places});
    seen = Expand(Add("And", {seen, Add("Reshape", {picked, Add("Shape", {places})})}),
                  {Dim(x, 0), Number(-1), Dim(x, 1), total});
    const std::string slope =
        spelling_ == Spelling::kSloped ? Add("Mul", {Cast(keys, 1), Real(0.25F)}) : Real(0);
    mask_ = Add("Where", {seen, slope, Real(-std::numeric_limits<float>::infinity())});
  }

  std::string Heads(const std::string& x, bool turned) {
    std::string heads =
        Swapped(Add("Reshape", {x, Sizes({Dim(x, 0), Dim(x, 1), Number(-1), Number(kDepth)})}));
    if (!turned) return heads;
    const auto half = [&](int64_t first) {
      return Add("Slice", {heads, List({first}), List({first + kDepth / 2}), List({3})});
    };
    const std::string partners =
        Add("Concat", {Add("Neg", {half(kDepth / 2)}), half(0)}, Attr("axis", -1));
    return Add("Add", {Add("Mul", {heads, cos_}), Add("Mul", {partners, sin_})});
  }

  std::string Cached(const std::string& heads, const std::string& name) {
    const std::string all = "present." + name;
    text_ += Op(all, "Concat", StrCat("past_key_values.", name, " ", heads), Attr("axis", -2));
    std::vector<std::string> sizes = {Dim(all, 0), Dim(all, 1), Dim(all, 2), Dim(all, 3)};
    const int64_t axis = spelling_ == Spelling::kTiledHeads ? 1 : 2;
    sizes.insert(sizes.begin() + axis, Number(kHeads / kGroups));
    return Add("Reshape", {Expand(Axes(all, {axis}), sizes),
                           Sizes({Dim(all, 0), Number(kHeads), Dim(all, 2), Dim(all, 3)})});
  }

  std::string Attend(const std::string& x, const std::string& layer) {
    for (const char* part : {".key", ".value"})
      text_ += In(StrCat("past_key_values.", layer, part), kFloat32,
                  StrCat("batch ", kGroups, " past ", kDepth)) +
               Out(StrCat("present.", layer, part));
    const std::string q = Dense(x, kWidth, kWidth), k = Dense(x, kWidth, kGroups * kDepth * 2),
                      v = Dense(x, kWidth, kGroups * kDepth * 2);
    const auto narrow = [&](const std::string& wide) {
      return Add("Slice", {wide, List({0}), List({kGroups * kDepth}), List({2})});
    };
    if (spelling_ == Spelling::kFused) {
      const std::string past = StrCat("past_key_values.", layer),
                        present = StrCat("present.", layer);
      std::string y = StrCat("y", layer);
      const std::string inputs = StrCat(q, " ", narrow(k), " ", narrow(v), " ", past, ".key ", past,
                                        ".value ", last_, " ", total_, " ", cos_, " ", sin_);
      text_ +=
          Op(StrCat(y, " ", present, ".key ", present, ".value"), "GroupQueryAttention", inputs,
             StrCat("domain: 'com.microsoft' ", Attr("num_heads", kHeads),
                    Attr("kv_num_heads", kGroups), Attr("do_rotary", 1)));
      return y;
    }
    const std::string keys = Cached(Heads(narrow(k), true), layer + ".key"),
                      values = Cached(Heads(narrow(v), false), layer + ".value");
    const std::string scores =
        Add("MatMul", {Add("Mul", {Heads(q, true), Real(0.25F)}),
                       Add("Transpose", {keys}, ListAttr("perm", {0, 1, 3, 2}))});
    const std::string mask = Add("Slice", {mask_, List({0}), Axes(Dim(keys, 2), {0}), List({3})});
    const std::string weights = Add("Softmax", {Add("Add", {scores, mask})});
    const std::string y =
        Add("MatMul", {Add("Where", {Add("IsNaN", {weights}), Real(0), weights}), values});
    return Add("Reshape", {Swapped(y), Sizes({Dim(x, 0), Dim(x, 1), Number(-1)})});
  }

  const Spelling spelling_;
  std::mt19937 random_;
  std::string text_;
  int count_ = 0;
  std::string cos_, sin_, mask_, last_, total_;
};

}  // namespace

std::string DecoderText(Spelling spelling) { return DecoderWriter(spelling).text(); }

Graph LoadDecoder(Spelling spelling) {
  return Must(
      Loaded(DecoderText(spelling), 18, "opset_import { domain: 'com.microsoft' version: 1 }"));
}

Tensor TokenRow(const std::vector<int64_t>& tokens) {
  return Tensor::Of(tokens, {1, std::ssize(tokens)});
}

Tensor Positions(int64_t first, int64_t count) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return TokenRow(positions);
}

}  // namespace weir
