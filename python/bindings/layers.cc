// The layers of weir.nn, and the initial values of their weights.

#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

using nn::Initializer;

// One size for both axes, or a height and a width.
using Square = std::variant<int64_t, std::pair<int64_t, int64_t>>;
// A rule, or the cells at the top, the bottom, the left and the right.
using Margins = std::variant<PaddingRule, std::tuple<int64_t, int64_t, int64_t, int64_t>>;

Extent2 ExtentOf(const Square& given) {
  if (const auto* size = std::get_if<int64_t>(&given)) return {*size, *size};
  return std::make_from_tuple<Extent2>(std::get<1>(given));
}

Padding PaddingOf(const Margins& given) {
  if (const auto* rule = std::get_if<PaddingRule>(&given)) return *rule;
  return std::make_from_tuple<ExplicitPadding>(std::get<1>(given));
}

// A layer that is applied to one tensor.
template <typename T>
nb::class_<T, nn::Layer> DefineLayer(nb::module_& module, const char* name, const char* doc) {
  return nb::class_<T, nn::Layer>(module, name, doc)
      .def("__call__", Builder([](T& layer, const Output& x) { return layer(x); }), "x"_a);
}

template <typename T>
void DefineConvolution(nb::module_& module, const char* name, const char* doc) {
  DefineLayer<T>(module, name, doc)
      .def(
          "__init__",
          [](T* self, std::string_view name, int64_t channels, const Square& window,
             const Square& strides, const Margins& padding, const Square& dilations, int64_t groups,
             bool bias, const std::optional<Initializer>& initializer) {
            new (self) T(name, channels, ExtentOf(window),
                         {ExtentOf(strides), PaddingOf(padding), ExtentOf(dilations), groups, bias,
                          initializer.value_or(nn::ConvOptions().initializer)});
          },
          "name"_a, "channels"_a, "window"_a, nb::kw_only(), "strides"_a = 1, "padding"_a = kValid,
          "dilations"_a = 1, "groups"_a = 1, "bias"_a = true, "initializer"_a = nb::none());
}

template <typename T>
void DefineNorm(nb::module_& module, const char* name, const char* doc) {
  DefineLayer<T>(module, name, doc)
      .def(
          "__init__",
          [](T* self, std::string_view name, float epsilon) { new (self) T(name, {epsilon}); },
          "name"_a, nb::kw_only(), "epsilon"_a.sig("1e-05") = nn::LayerNormOptions().epsilon);
}

template <typename T>
void DefineRecurrent(nb::module_& module, const char* name, const char* doc) {
  nb::class_<T, nn::Layer>(module, name, doc)
      .def(
          "__init__",
          [](T* self, std::string_view name, int64_t units,
             const std::optional<Initializer>& initializer) {
            new (self) T(name, units, {initializer.value_or(nn::RecurrentOptions().initializer)});
          },
          "name"_a, "units"_a, nb::kw_only(), "initializer"_a = nb::none())
      .def("__call__", Builder([](T& layer, const Output& x, const std::vector<Output>& state) {
             const auto [outputs, last] = layer(x, state);
             return Result<std::pair<Output, std::vector<Output>>>(
                 std::pair(Checked(outputs), Checked(last)));
           }),
           "x"_a, "state"_a = nb::tuple(),
           "From [batch, time, features] to [batch, time, units] and the last state. The first "
           "state is zeros unless it is given.");
}

template <Output (*kPool)(const Input&, const PoolOptions&)>
void DefinePool(nb::module_& module, const char* name, const char* doc) {
  module.def(
      name,
      Builder([](const Output& images, const Square& window, const std::optional<Square>& strides,
                 const Margins& padding) {
        return kPool(images,
                     {ExtentOf(window), ExtentOf(strides.value_or(window)), PaddingOf(padding)});
      }),
      "images"_a, "window"_a, nb::kw_only(), "strides"_a = nb::none(), "padding"_a = kValid, doc);
}

void DefineInitializers(nb::module_& module) {
  module.def("set_seed", Builder(nn::SetSeed), "graph"_a, "seed"_a,
             "Seeds the initial values and the dropout of the layers that are then added.");
  module.def("filled", nn::Filled, "value"_a, "An initializer that gives one value.");
  module.def("normal", nn::Normal, "deviation"_a, "An initializer with a normal distribution.");
  module.def("uniform", nn::Uniform, "limit"_a,
             "An initializer that is uniform in [-limit, limit).");
  module.def("glorot_uniform", nn::GlorotUniform,
             "An initializer with the variance 2 / (fan in + fan out).");
  module.def("he_normal", nn::HeNormal, "An initializer with the variance 2 / fan in.");
}

void DefineFeedForward(nb::module_& module) {
  DefineLayer<nn::Dense>(module, "Dense", "x @ kernel + bias, over the last axis.")
      .def(
          "__init__",
          [](nn::Dense* self, std::string_view name, int64_t units, bool bias,
             const std::optional<Initializer>& initializer) {
            new (self) nn::Dense(name, units,
                                 {bias, initializer.value_or(nn::DenseOptions().initializer)});
          },
          "name"_a, "units"_a, nb::kw_only(), "bias"_a = true, "initializer"_a = nb::none());
  DefineConvolution<nn::Conv2D>(
      module, "Conv2D", "A convolution of images, which are [batch, height, width, channels].");
  DefineConvolution<nn::ConvTranspose2D>(module, "ConvTranspose2D",
                                         "The adjoint of a Conv2D with these options.");
  const nn::BatchNormOptions usual;
  DefineLayer<nn::BatchNorm>(
      module, "BatchNorm",
      "Normalises each channel, by the batch in training, and by moving statistics in inference.")
      .def(
          "__init__",
          [](nn::BatchNorm* self, std::string_view name, double momentum, float epsilon,
             bool frozen) { new (self) nn::BatchNorm(name, {momentum, epsilon, frozen}); },
          "name"_a, nb::kw_only(), "momentum"_a = usual.momentum,
          "epsilon"_a.sig("1e-05") = usual.epsilon, "frozen"_a = false);
  DefineNorm<nn::LayerNorm>(module, "LayerNorm", "Normalises over the last axis.");
  DefineNorm<nn::RmsNorm>(module, "RmsNorm",
                          "Divides by the root mean square of the last axis, and scales.");
  DefineLayer<nn::Dropout>(module, "Dropout",
                           "In training, zeroes a share of the elements and scales up the rest.")
      .def(nb::init<std::string_view, double>(), "name"_a, "rate"_a);
  DefinePool<MaxPool>(module, "max_pool",
                      "The maximum of each window. The strides default to the window.");
  DefinePool<AvgPool>(module, "avg_pool",
                      "The mean of each window. The strides default to the window.");
  module.def("global_avg_pool", Builder(nn::GlobalAvgPool), "images"_a,
             "From images to [batch, channels].");
  module.def("flatten", Builder(nn::Flatten), "x"_a, "Joins all the axes after the first.");
}

void DefineSequenceLayers(nb::module_& module) {
  DefineLayer<nn::Embedding>(module, "Embedding", "A vector of `size` for each id in [0, count).")
      .def(
          "__init__",
          [](nn::Embedding* self, std::string_view name, int64_t count, int64_t size, int shards,
             DType dtype, const std::optional<Initializer>& initializer, bool sparse_updates) {
            new (self) nn::Embedding(
                name, count, size,
                {shards, dtype, initializer.value_or(nn::EmbeddingOptions().initializer),
                 sparse_updates});
          },
          "name"_a, "count"_a, "size"_a, nb::kw_only(), "shards"_a = 1, "dtype"_a = "float32",
          "initializer"_a = nb::none(), "sparse_updates"_a = false);
  nb::class_<nn::Attention, nn::Layer>(
      module, "Attention", "Multi-head attention, whose heads divide `size` among them.")
      .def(
          "__init__",
          [](nn::Attention* self, std::string_view name, int64_t size, int64_t heads, bool causal,
             double dropout, std::optional<int64_t> key_value_heads,
             std::optional<double> rotary_base, bool bias) {
            new (self) nn::Attention(name, size, heads,
                                     {causal, dropout, key_value_heads, rotary_base, bias});
          },
          "name"_a, "size"_a, "heads"_a, nb::kw_only(), "causal"_a = false, "dropout"_a = 0.0,
          "key_value_heads"_a = nb::none(), "rotary_base"_a = nb::none(), "bias"_a = true)
      .def("__call__",
           Builder([](nn::Attention& layer, const Output& query,
                      const std::optional<Output>& memory, const std::optional<Output>& mask) {
             return layer(query, memory.value_or(query), mask);
           }),
           "query"_a, "memory"_a = nb::none(), "mask"_a = nb::none(),
           "Without a memory it is self-attention. `mask` is true where a query may attend.");
  module.def("rotary_embedding", Builder(nn::RotaryEmbedding), "heads"_a, "positions"_a,
             "base"_a = 10'000.0,
             "Turns the pairs of elements of [batch, time, heads, size] by their positions.");
  DefineRecurrent<nn::Rnn>(module, "Rnn", "A plain recurrent layer, with tanh.");
  DefineRecurrent<nn::Lstm>(module, "Lstm", "An LSTM, whose state is h and c.");
  DefineRecurrent<nn::Gru>(module, "Gru", "A GRU.");
}

}  // namespace

void DefineLayers(nb::module_& module) {
  nb::class_<nn::Layer>(module, "Layer",
                        "A layer makes its variables when it is first applied, and shares them "
                        "when it is applied again.")
      .def_prop_ro("name", &nn::Layer::name);
  DefineInitializers(module);
  DefineFeedForward(module);
  DefineSequenceLayers(module);
}

}  // namespace weir::python
