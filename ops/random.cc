#include "weir/ops/random.h"

#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

constexpr int kPhilox = 1;  // TensorFlow's number for the algorithm.

Params ParseRandom(AttrReader& attrs) {
  const RandomOptions options{ParseDType(attrs, "dtype", kFloats, kFloat32),
                              attrs.Optional<int64_t>("seed", 0),
                              attrs.Optional<int64_t>("seed2", 0)};
  return Params::Of(options);
}

// The inputs are the shape, then for a stateless op the key, the counter and the algorithm, and
// then for integers their bounds.
Status InferRandom(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(node, 0));
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_RETURN_IF_ERROR(Merge(node.shape(i), i < 3 ? Shape{i} : Shape()).status());
  }
  node.AddOutput(node.num_inputs() == 6 ? node.dtype(4) : node.params<RandomOptions>().dtype,
                 shape);
  return {};
}

Status InferKeyCounter(Inference& node) {
  WEIR_RETURN_IF_ERROR(Merge(node.shape(0), {2}).status());
  node.AddOutput(kUInt64, {1});
  node.AddOutput(kUInt64, {2});
  return {};
}

constexpr OpDef Stateful(std::string_view name) {
  return {.name = name,
          .schema = "shape: T -> output: dtype; seed: int = 0, seed2: int = 0",
          .parse = ParseRandom,
          .infer = InferRandom,
          .shape_inputs = {0, 0},
          .traits = {.stateful = true},
          .size_of = SizeAsListed,
          .resource = ResourceId::Of<RandomStream>()};
}

constexpr OpDef Stateless(std::string_view name, bool integers) {
  constexpr Schema kIntegral = {
      "shape: Tshape, key: uint64, counter: uint64, alg: int32, minval: dtype, maxval: dtype -> "
      "output: dtype; Tshape: type = int32",
      kIndices, kIndices | DTypeSet{kUInt32, kUInt64}};
  constexpr Schema kReal =
      "shape: Tshape, key: uint64, counter: uint64, alg: int32 -> output: dtype; dtype: type = "
      "float32, Tshape: type = int32";
  return {.name = name,
          .schema = integers ? kIntegral : kReal,
          .parse = integers ? nullptr : ParseRandom,
          .infer = InferRandom,
          .shape_inputs = {0, 0}};
}

constexpr OpDef kRandomOps[] = {
    Stateful("RandomStandardNormal"),
    Stateful("RandomUniform"),
    Stateful("TruncatedNormal"),
    {.name = "StatelessRandomGetKeyCounter",
     .schema = "seed: Tseed -> key: uint64, counter: uint64; Tseed: type = int64",
     .infer = InferKeyCounter},
    Stateless("StatelessRandomNormalV2", false),
    Stateless("StatelessRandomUniformIntV2", true),
    Stateless("StatelessRandomUniformV2", false),
};

consteval const OpDef& RandomOp(std::string_view name) { return OpNamed(kRandomOps, name); }

Output AddStateful(const OpDef& op, const Graph& graph, const Input& shape,
                   const RandomOptions& options) {
  return AddNode(op, {shape},
                 {{"dtype", options.dtype}, {"seed", options.seed}, {"seed2", options.seed2}},
                 {.graph = &graph});
}

std::vector<Input> StatelessInputs(const Input& shape, const Input& seed) {
  const std::vector<Output> state =
      AllOutputs(AddNode(RandomOp("StatelessRandomGetKeyCounter"), {seed}), 2);
  return {shape, state[0], state[1], kPhilox};
}

}  // namespace

std::span<const OpDef> RandomOps() { return kRandomOps; }

Output RandomUniform(const Graph& graph, const Input& shape, const RandomOptions& options) {
  return AddStateful(RandomOp("RandomUniform"), graph, shape, options);
}

Output RandomStandardNormal(const Graph& graph, const Input& shape, const RandomOptions& options) {
  return AddStateful(RandomOp("RandomStandardNormal"), graph, shape, options);
}

Output TruncatedNormal(const Graph& graph, const Input& shape, const RandomOptions& options) {
  return AddStateful(RandomOp("TruncatedNormal"), graph, shape, options);
}

Output StatelessRandomUniform(const Input& shape, const Input& seed, DType dtype) {
  return AddNode(RandomOp("StatelessRandomUniformV2"), StatelessInputs(shape, seed),
                 {{"dtype", dtype}});
}

Output StatelessRandomNormal(const Input& shape, const Input& seed, DType dtype) {
  return AddNode(RandomOp("StatelessRandomNormalV2"), StatelessInputs(shape, seed),
                 {{"dtype", dtype}});
}

Output StatelessRandomUniformInt(const Input& shape, const Input& seed, const Input& low,
                                 const Input& high) {
  std::vector<Input> inputs = StatelessInputs(shape, seed);
  inputs.insert(inputs.end(), {low, high});
  return AddNode(RandomOp("StatelessRandomUniformIntV2"), inputs);
}

}  // namespace weir
