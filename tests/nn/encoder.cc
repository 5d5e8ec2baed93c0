#include "weir/tests/nn/encoder.h"

#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weir/tests/formats/onnx/onnx_testing.h"

namespace weir {
namespace {

using absl::StrCat;
using namespace onnx_text;  // NOLINT(google-build-using-namespace)

constexpr int64_t kHidden = 64;

class EncoderWriter {
 public:
  EncoderWriter(Kernels kernels, int seed) : kernels_(kernels), random_(seed) {
    text_ = In("input_ids", kInt64, "batch time") + In("attention_mask", kInt64, "batch time");
    scope_ = "/embeddings";
    std::string x =
        Add("Gather", {Named("embeddings.weight", Floats({50, kHidden}, 1)), "input_ids"});
    const std::string kept =
        Add("Cast", {Add("Unsqueeze", {"attention_mask", List({1, 2})})}, Attr("to", 1));
    const std::string mask = Add("Mul", {Add("Sub", {Real(1), kept}), Real(-1e4F)});
    for (const std::string layer : {"/layer.0", "/layer.1"}) {
      const auto heads = [&](const char* part, const std::vector<int64_t>& axes) {
        return Add("Transpose",
                   {Add("Reshape",
                        {Dense(layer + part, x, kHidden, kHidden), List({0, 0, 2, kHidden / 2})})},
                   ListAttr("perm", axes));
      };
      const std::string q = heads("/query", {0, 2, 1, 3}), k = heads("/key", {0, 2, 3, 1}),
                        v = heads("/value", {0, 2, 1, 3});
      scope_ = layer + "/attention";
      const std::string weights =
          Add("Softmax", {Add("Add", {Add("Div", {Add("MatMul", {q, k}), Real(5.5F)}), mask})});
      const std::string joined =
          Add("Reshape",
              {Add("Transpose", {Add("MatMul", {weights, v})}, ListAttr("perm", {0, 2, 1, 3})),
               List({0, 0, kHidden})});
      const std::string normed = Norm(layer + "/norm", Add("Add", {joined, x}));
      const std::string wide = Dense(layer + "/up", normed, kHidden, 96);
      const std::string bent = Add(
          "Mul",
          {Add("Mul",
               {wide, Add("Add", {Add("Erf", {Add("Div", {wide, Real(1.4142135F)})}), Real(1)})}),
           Real(0.5F)});
      const std::string narrow = Dense(layer + "/down", bent, 96, kHidden);
      x = Add("Add", {narrow, normed});
    }
    text_ += Op("last_hidden_state", "Identity", x) + Out("last_hidden_state");
  }

  const std::string& text() const { return text_; }

 private:
  std::string Add(std::string_view op, const std::vector<std::string>& inputs,
                  std::string_view fields = "", int outputs = 1) {
    const std::string name =
        StrCat(scope_, "/", op, counts_[StrCat(scope_, op)]++ == 0 ? "" : StrCat("_", serial_++));
    std::string results;
    for (int i = 0; i < outputs; ++i) absl::StrAppend(&results, name, "_output_", i, " ");
    text_ += Op(results, op, absl::StrJoin(inputs, " "), StrCat(fields, " name: '", name, "'"));
    return name + "_output_0";
  }

  std::string Named(const std::string& name, const Tensor& value) {
    return text_ += Weight(name, value), name;
  }
  std::string Constant(const Tensor& value) {
    return Named(StrCat("onnx::Constant_", serial_++), value);
  }
  std::string List(const std::vector<int64_t>& numbers) {
    return Constant(Tensor::Of(numbers, {std::ssize(numbers)}));
  }
  std::string Real(float number) { return Constant(Tensor::Scalar(number)); }

  template <typename T>
  Tensor Random(const Shape& shape, int low, int high, float scale = 1) {
    std::vector<T> values(shape.num_elements());
    for (T& value : values)
      value = static_cast<T>(
          static_cast<float>(static_cast<int>(random_() % (high - low + 1)) + low) * scale);
    return Tensor::Of(values, shape);
  }
  Tensor Floats(const Shape& shape, float scale) {
    return Random<float>(shape, -127, 127, scale / 128);
  }

  std::string Product(const std::string& x, int64_t depth, int64_t columns) {
    const std::string name = StrCat("onnx::MatMul_", serial_++);
    if (kernels_ == Kernels::kFloats)
      return Add("MatMul", {x, Named(name, Floats({depth, columns}, 0.125F))});
    if (kernels_ == Kernels::kNibbles) {
      const std::string sizes =
          Attr("K", depth) + Attr("N", columns) + Attr("bits", 4) + Attr("block_size", 32);
      return Add("MatMulNBits",
                 {x, Named(name, Random<uint8_t>({columns, depth / 32, 16}, 0, 255)),
                  Constant(Random<float>({columns * depth / 32}, 1, 3, 0.01F))},
                 sizes + " domain: 'com.microsoft'");
    }
    const std::string bytes = Named(name, Random<int8_t>({depth, columns}, -127, 127)),
                      scales = Constant(Random<float>({columns}, 1, 3, 5e-4F));
    if (kernels_ == Kernels::kQuantizedPairs) {
      const std::string step = Real(0.04F), zero = Constant(Tensor::Scalar<uint8_t>(128));
      return Add("MatMul",
                 {Add("DequantizeLinear", {Add("QuantizeLinear", {x, step, zero}), step, zero}),
                  Add("DequantizeLinear", {bytes, scales})});
    }
    const std::string rounded = Add("DynamicQuantizeLinear", {x}, "", 3),
                      stem = rounded.substr(0, rounded.size() - 1);
    return Add("Mul",
               {Add("Cast", {Add("MatMulInteger", {rounded, bytes, stem + "2"})}, Attr("to", 1)),
                Add("Mul", {stem + "1", scales})});
  }

  std::string Dense(const std::string& scope, const std::string& x, int64_t depth,
                    int64_t columns) {
    scope_ = scope;
    return Add("Add", {Named(scope.substr(1) + ".bias", Floats({columns}, 0.5F)),
                       Product(x, depth, columns)});
  }

  std::string Norm(const std::string& scope, const std::string& x) {
    scope_ = scope;
    const std::string last = List({-1}), deviation = Add("Sub", {x, Add("ReduceMean", {x, last})});
    const std::string spread = Add(
        "Sqrt",
        {Add("Add", {Add("ReduceMean", {Add("Pow", {deviation, Real(2)}), last}), Real(1e-6F)})});
    const std::string scaled =
        Add("Mul", {Add("Div", {deviation, spread}),
                    Named(scope.substr(1) + ".weight", Floats({kHidden}, 1))});
    return Add("Add", {scaled, Named(scope.substr(1) + ".bias", Floats({kHidden}, 0.5F))});
  }

  Kernels kernels_;
  std::mt19937 random_;
  std::string text_;
  std::string scope_;
  std::map<std::string, int> counts_;
  int serial_ = 0;
};

}  // namespace

std::string EncoderFile(Kernels kernels, int seed) {
  return Serialized(EncoderWriter(kernels, seed).text());
}

std::vector<Feed> EncoderFeeds() {
  return {
      {"input_ids", Tensor::Of<int64_t>({1, 7, 3, 40, 2, 1, 9, 9, 21, 2, 1, 33, 2, 0, 0}, {3, 5})},
      {"attention_mask",
       Tensor::Of<int64_t>({1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}, {3, 5})}};
}

}  // namespace weir
