// What the transcript cannot hold, because TensorFlow copies, crashes or answers otherwise there.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "google/protobuf/text_format.h"
#include "tensorflow/c/eager/c_api.h"
#include "weir/proto/c_api.pb.h"

namespace weir {
namespace {

using testing::ElementsAre;

template <auto kDelete>
struct Deleter {
  void operator()(auto* object) const { kDelete(object); }
};
using OwnedStatus = std::unique_ptr<TF_Status, Deleter<TF_DeleteStatus>>;
using OwnedTensor = std::unique_ptr<TF_Tensor, Deleter<TF_DeleteTensor>>;
using OwnedBuffer = std::unique_ptr<TF_Buffer, Deleter<TF_DeleteBuffer>>;
using OwnedHandle = std::unique_ptr<TFE_TensorHandle, Deleter<TFE_DeleteTensorHandle>>;
using OwnedOp = std::unique_ptr<TFE_Op, Deleter<TFE_DeleteOp>>;

MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << TF_GetCode(arg) << ": " << TF_Message(arg);
  return TF_GetCode(arg) == code && std::strstr(TF_Message(arg), text) != nullptr;
}

OwnedTensor Floats(const std::vector<float>& values) {
  const int64_t count = std::ssize(values);
  OwnedTensor tensor(TF_AllocateTensor(TF_FLOAT, &count, 1, count * sizeof(float)));
  std::ranges::copy(values, static_cast<float*>(TF_TensorData(tensor.get())));
  return tensor;
}

std::vector<float> Elements(const OwnedTensor& tensor) {
  if (tensor == nullptr) return {};
  const auto* first = static_cast<const float*>(TF_TensorData(tensor.get()));
  return {first, first + TF_TensorElementCount(tensor.get())};
}

constexpr char kNegation[] = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "same" op: "Identity" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } })";

constexpr char kCall[] = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "call" op: "FourthPower" input: "x" }
  library { function {
    signature { name: "FourthPower" input_arg { name: "a" type: DT_FLOAT }
                output_arg { name: "b" type: DT_FLOAT } }
    node_def { name: "s" op: "Square" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
    node_def { name: "t" op: "Square" input: "s:y:0" attr { key: "T" value { type: DT_FLOAT } } }
    ret { key: "b" value: "t:y:0" } } })";

class Api : public testing::Test {
 protected:
  ~Api() override {
    TF_DeleteSession(session, status);
    TFE_DeleteContext(context);
    TFE_DeleteContextOptions(context_options);
    TF_DeleteSessionOptions(options);
    TF_DeleteGraph(graph);
    TF_DeleteStatus(status);
  }

  void ImportBytes(std::string_view bytes, const char* prefix = "") {
    const TF_Buffer buffer{bytes.data(), bytes.size(), nullptr};
    TF_ImportGraphDefOptions* import = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsSetPrefix(import, prefix);
    TF_GraphImportGraphDef(graph, &buffer, import, status);
    TF_DeleteImportGraphDefOptions(import);
  }

  void Import(const std::string& text, const char* prefix = "") {
    proto::GraphDef message;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
    ImportBytes(message.SerializeAsString(), prefix);
  }

  proto::GraphDef Export() {
    const OwnedBuffer buffer(TF_NewBuffer());
    TF_GraphToGraphDef(graph, buffer.get(), status);
    proto::GraphDef message;
    EXPECT_TRUE(message.ParseFromString({static_cast<const char*>(buffer->data), buffer->length}));
    return message;
  }

  TF_Output Named(const char* name) { return {TF_GraphOperationByName(graph, name), 0}; }

  TF_Output Apply(const char* op, const char* name, TF_Output input, TF_Status* to) {
    TF_OperationDescription* description = TF_NewOperation(graph, op, name);
    TF_AddInput(description, input);
    return {TF_FinishOperation(description, to), 0};
  }

  OwnedTensor Run(TF_Output feed, const OwnedTensor& value, TF_Output fetch,
                  TF_Status* to = nullptr) {
    TF_Tensor *input = value.get(), *output = nullptr;
    TF_SessionRun(session, nullptr, &feed, &input, 1, &fetch, &output, 1, nullptr, 0, nullptr,
                  to != nullptr ? to : status);
    return OwnedTensor(output);
  }

  OwnedTensor Execute(const OwnedOp& op, const OwnedTensor& input) {
    const OwnedHandle handle(TFE_NewTensorHandle(input.get(), status));
    TFE_OpAddInput(op.get(), handle.get(), status);
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    TFE_Execute(op.get(), &result, &count, status);
    const OwnedHandle owned(result);
    return OwnedTensor(result != nullptr ? TFE_TensorHandleResolve(result, status) : nullptr);
  }

  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  TFE_ContextOptions* context_options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(context_options, status);
};

TEST_F(Api, AlignedMemoryIsNotCopiedAndLastsWhileAnyTensorHasIt) {
  Import(kNegation);
  alignas(64) float values[] = {1, 2};
  const int64_t count = 2;
  int releases = 0;
  OwnedTensor input(TF_NewTensor(
      TF_FLOAT, &count, 1, values, 2 * sizeof(float),
      [](void*, size_t, void* counter) { ++*static_cast<int*>(counter); }, &releases));
  EXPECT_THAT(Elements(Run(Named("x"), input, Named("y"))), ElementsAre(-1, -2));
  OwnedTensor output = Run(Named("x"), input, Named("same"));
  input.reset();
  output = Execute(OwnedOp(TFE_NewOp(context, "Identity", status)), output);
  EXPECT_EQ(TF_TensorData(output.get()), values);
  EXPECT_EQ(releases, 0);
  output.reset();
  EXPECT_EQ(releases, 1);
}

TEST_F(Api, OtherMemoryIsCopiedAndReleasedAtOnce) {
  alignas(64) float values[] = {0, 0, 0, 0, 1};
  int releases = 0;
  const OwnedTensor tensor(TF_NewTensor(
      TF_FLOAT, nullptr, 0, &values[4], sizeof(float),
      [](void*, size_t, void* counter) { ++*static_cast<int*>(counter); }, &releases));
  EXPECT_EQ(releases, 1);
  values[4] = 9;
  EXPECT_THAT(Elements(tensor), ElementsAre(1));
}

TEST_F(Api, WritingIntoAResultChangesNothingElse) {
  Import(kNegation + std::string(R"(
    node { name: "one" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1 } } } }
    node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape {} } }
           attr { key: "_weir_initial_value" value { s: "one" } } }
    node { name: "times_one" op: "Mul" input: "x" input: "one"
           attr { key: "T" value { type: DT_FLOAT } } })"));
  const TF_Output x = Named("x");
  const std::array fetches = {Named("one"),
                              Named("v"),
                              Named("times_one"),
                              Apply("OnesLike", "ones", x, status),
                              Apply("Abs", "a", x, status),
                              Apply("Abs", "twin", x, status)};
  const OwnedTensor input = Floats({1});
  const auto expect_one_and_spoil = [](const OwnedTensor& result) {
    ASSERT_THAT(Elements(result), ElementsAre(1));
    *static_cast<float*>(TF_TensorData(result.get())) = 9;
  };
  for (int run = 0; run < 3; ++run) {
    TF_Tensor* feed = input.get();
    std::array<TF_Tensor*, fetches.size()> results;
    TF_SessionRun(session, nullptr, &x, &feed, 1, fetches.data(), results.data(), fetches.size(),
                  nullptr, 0, nullptr, status);
    for (TF_Tensor* result : results) expect_one_and_spoil(OwnedTensor(result));
    expect_one_and_spoil(Execute(OwnedOp(TFE_NewOp(context, "OnesLike", status)), input));
    expect_one_and_spoil(Execute(OwnedOp(TFE_NewOp(context, "Snapshot", status)), input));
  }
}

TEST_F(Api, TheOldConcatTakesItsAxisFirst) {
  const OwnedTensor axis(TF_AllocateTensor(TF_INT32, nullptr, 0, sizeof(int32_t)));
  *static_cast<int32_t*>(TF_TensorData(axis.get())) = 0;
  const auto handle = [&](const OwnedTensor& tensor) {
    return OwnedHandle(TFE_NewTensorHandle(tensor.get(), status));
  };
  const OwnedHandle a = handle(Floats({1})), b = handle(Floats({2, 3}));
  const OwnedOp op(TFE_NewOp(context, "Concat", status));
  TFE_OpAddInput(op.get(), handle(axis).get(), status);
  TFE_TensorHandle *parts[] = {a.get(), b.get()}, *result = nullptr;
  TFE_OpAddInputList(op.get(), parts, 2, status);
  int count = 1;
  TFE_Execute(op.get(), &result, &count, status);
  EXPECT_THAT(Elements(OwnedTensor(TFE_TensorHandleResolve(OwnedHandle(result).get(), status))),
              ElementsAre(1, 2, 3));
}

TEST_F(Api, AResultOutlivesLaterRunsAndTheSession) {
  Import(kNegation);
  const OwnedTensor first = Run(Named("x"), Floats({1, 2}), Named("y"));
  EXPECT_THAT(Elements(Run(Named("x"), first, Named("y"))), ElementsAre(1, 2));
  TF_DeleteSession(std::exchange(session, nullptr), status);
  EXPECT_THAT(Elements(first), ElementsAre(-1, -2));
}

TEST_F(Api, ImpossibleTensorsAreNullAndReleaseTheirMemory) {
  const int64_t negative = -2, huge[] = {int64_t{1} << 40, int64_t{1} << 40};
  float value = 0;
  int releases = 0;
  const auto release = [](void*, size_t, void* counter) { ++*static_cast<int*>(counter); };
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, &negative, 1, &value, 4, release, &releases), nullptr);
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, huge, 2, &value, 4, release, &releases), nullptr);
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, nullptr, 0, nullptr, 4, release, &releases), nullptr);
  EXPECT_EQ(TF_NewTensor(TF_STRING, nullptr, 0, &value, 4, release, &releases), nullptr);
  EXPECT_EQ(releases, 4);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, nullptr, 0, SIZE_MAX), nullptr);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, nullptr, -3, 4), nullptr);
}

TEST_F(Api, AnExceptionBecomesAnError) {
  TF_OperationDescription* description = TF_NewOperation(graph, "NoOp", "n");
  TF_SetAttrString(description, "_note", "", SIZE_MAX / 2);  // More than any string can hold.
  EXPECT_EQ(TF_FinishOperation(description, status), nullptr);
  EXPECT_THAT(status, FailsWith(TF_RESOURCE_EXHAUSTED, "out of memory"));
}

TEST_F(Api, ABadRunIsAnErrorThatNamesItsCause) {
  Import(kNegation);
  const TF_Output x = Named("x"), y = Named("y");
  EXPECT_EQ(Run(x, Floats({1}), Named("typo")), nullptr);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "fetch 0: the operation is null"));
  Run(x, nullptr, y);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "'x': the tensor is null"));
  Run(x, OwnedTensor(TF_AllocateTensor(TF_COMPLEX128, nullptr, 0, 16)), y);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "complex128 is not a dtype that Weir has"));
  const OwnedTensor grown = Floats({1});
  const int64_t count = 2;
  TF_SetShape(grown.get(), &count, 1);
  Run(x, grown, y);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "float32[2] tensor does not fit in 4 bytes"));
  TF_SessionRun(session, nullptr, nullptr, nullptr, -1, nullptr, nullptr, 0, nullptr, 0, nullptr,
                status);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "is -1"));

  TF_Graph* first = std::exchange(graph, TF_NewGraph());
  Import(kNegation);
  Run(x, Floats({1}), Named("y"));
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "'y' belongs to another graph"));
  Apply("Neg", "z", x, status);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "Neg 'z': input 0: 'x' belongs to another"));
  Apply("Neg", "y:1", Named("x"), status);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "'y:1' is no name"));
  TF_DeleteGraph(first);
}

TEST_F(Api, AnOpThatWeirLacksFailsOnlyTheRunsThatNeedIt) {
  Import(R"(
    node { name: "decode" op: "Exotic" attr { key: "depth" value { i: 3 } } }
    node { name: "y" op: "Neg" input: "decode:1" attr { key: "T" value { type: DT_FLOAT } } })");
  const TF_Output decoded{Named("decode").oper, 1};
  EXPECT_STREQ(TF_OperationOpType(decoded.oper), "Exotic");
  EXPECT_EQ(TF_OperationOutputType(decoded), TF_FLOAT);
  EXPECT_THAT(Elements(Run(decoded, Floats({3}), Named("y"))), ElementsAre(-3));
  const TF_Operation* target = Named("y").oper;
  TF_SessionRun(session, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, &target, 1, nullptr,
                status);
  EXPECT_THAT(status, FailsWith(TF_UNIMPLEMENTED, "Exotic (node 'decode')"));
  EXPECT_EQ(Export().node(0).attr().at("depth").i(), 3);
}

TEST_F(Api, AFailedImportLeavesNothing) {
  Import(kCall + std::string(R"(node { name: "bad" op: "Neg" input: "call:1"
                                       attr { key: "T" value { type: DT_FLOAT } } })"));
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "Neg 'bad': it reads 'call:1'"));
  const proto::GraphDef left = Export();
  EXPECT_EQ(left.node_size() + left.library().function_size(), 0);
}

TEST_F(Api, AGraphThatIsDamagedAnywhereImportsOrFails) {
  Import(kCall);
  const std::string bytes = Export().SerializeAsString();
  int imported = 0;
  for (size_t i = 0; i < 8 * bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i / 8] = static_cast<char>(damaged[i / 8] ^ 1 << i % 8);
    TF_DeleteSession(session, status);
    TF_DeleteGraph(std::exchange(graph, TF_NewGraph()));
    session = TF_NewSession(graph, options, status);
    ImportBytes(damaged);
    ASSERT_THAT(TF_GetCode(status), testing::AnyOf(TF_OK, TF_INVALID_ARGUMENT))
        << TF_Message(status);
    imported += TF_GetCode(status) == TF_OK;
    Run(Named("x"), Floats({2}), Named("call"));
    ASSERT_NE(TF_GetCode(status), TF_INTERNAL) << TF_Message(status);
  }
  EXPECT_GT(imported, 0);
}

TEST_F(Api, ACallHidesItsNodesAndTheirNamesStayFree) {
  Import(kCall);
  Import(kCall, "again");
  EXPECT_EQ(TF_GraphNumFunctions(graph), 1);
  EXPECT_EQ(Named("call/s").oper, nullptr);
  const TF_Output namesake = Apply("Neg", "call/s", Named("call"), status);
  const TF_Output second = Apply("FourthPower", "second", namesake, status);
  EXPECT_THAT(Elements(Run(Named("x"), Floats({2}), namesake)), ElementsAre(-16));
  EXPECT_THAT(Elements(Run(Named("x"), Floats({2}), second)), ElementsAre(65536));
  EXPECT_EQ(Export().node(1).op(), "FourthPower");

  std::string other = kCall;
  Import(other.replace(other.find("Square"), 6, "Neg"), "other");
  EXPECT_THAT(status,
              FailsWith(TF_INVALID_ARGUMENT, "different functions are named 'FourthPower'"));
}

TEST_F(Api, AGradientThroughACallCanBeExported) {
  Import(kCall);
  TF_Output x = Named("x"), y = Named("call"), dx;
  TF_AddGradients(graph, &y, 1, &x, 1, nullptr, status, &dx);
  ASSERT_EQ(TF_GetCode(status), TF_OK) << TF_Message(status);
  EXPECT_THAT(Elements(Run(x, Floats({2}), dx)), ElementsAre(32));
  ImportBytes(Export().SerializeAsString(), "copy");
  const std::string name = std::string("copy/") + TF_OperationName(dx.oper);
  EXPECT_THAT(Elements(Run(Named("copy/x"), Floats({3}), Named(name.c_str()))), ElementsAre(108));
}

TEST_F(Api, AnOldPlaceholderWithNoAxesTakesAnyShape) {
  const std::string node = R"(node { name: "x" op: "Placeholder"
    attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape {} } } })";
  Import(node + "versions { producer: 21 }", "old");
  Import(node + "versions { producer: 22 }", "new");
  EXPECT_THAT(Elements(Run(Named("old/x"), Floats({1}), Named("old/x"))), ElementsAre(1));
  Run(Named("new/x"), Floats({1}), Named("new/x"));
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "must be fed with float32[], not float32[1]"));
}

TEST_F(Api, AVariableThatWeirSavedFindsItsInitialValueUnderAPrefix) {
  Import(kNegation + std::string(R"(
    node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 7 } } } }
    node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape {} } }
           attr { key: "_weir_initial_value" value { s: "c" } } })"),
         "in");
  EXPECT_THAT(Elements(Run(Named("in/x"), Floats({1}), Named("in/v"))), ElementsAre(7));
}

TEST_F(Api, RestoringAnotherCheckpointFailsAndDoesNotLoadTheOldOne) {
  TF_DeleteSession(session, status);
  const char* tag = "serve";
  session = TF_LoadSessionFromSavedModel(options, nullptr, "tests/c/data/version_2", &tag, 1, graph,
                                         nullptr, status);
  ASSERT_NE(session, nullptr) << TF_Message(status);
  Run(Named("saver_filename"),
      OwnedTensor(TF_AllocateTensor(TF_STRING, nullptr, 0, sizeof(TF_TString))),
      Named("StatefulPartitionedCall_3"));
  EXPECT_THAT(status, FailsWith(TF_UNIMPLEMENTED, "RestoreV2"));
}

TEST_F(Api, ThreadsGrowAndRunOneGraph) {
  Import(kNegation);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const OwnedStatus own(TF_NewStatus());
      TF_Output last = Named("x");
      for (int i = 0; i < 40; ++i) {  // Together they make more plans than the session keeps.
        last = Apply("Neg", std::to_string(100 * thread + i).c_str(), last, own.get());
        const OwnedTensor result = Run(Named("x"), Floats({1.F + thread}), last, own.get());
        EXPECT_THAT(Elements(result), ElementsAre((i % 2 == 0 ? -1 : 1) * (1 + thread)));
      }
    });
  }
}

TEST_F(Api, ASeededRandomOpGoesOnUntilTheCachesAreCleared) {
  const OwnedTensor shape(TF_AllocateTensor(TF_INT32, std::data({int64_t{1}}), 1, 4));
  *static_cast<int32_t*>(TF_TensorData(shape.get())) = 4;
  const OwnedOp op(TFE_NewOp(context, "RandomUniform", status));
  TFE_OpSetAttrType(op.get(), "dtype", TF_FLOAT);
  TFE_OpSetAttrInt(op.get(), "seed", 5);
  const std::vector<float> first = Elements(Execute(op, shape));
  EXPECT_EQ(first.size(), 4);
  EXPECT_NE(Elements(Execute(op, shape)), first);
  TFE_ContextClearCaches(context);
  EXPECT_EQ(Elements(Execute(op, shape)), first);
}

TEST_F(Api, AnImportIsBoundByTheDefaultLimits) {
  std::string text = R"(node { name: "call" op: "F0" } library {)";
  for (int i = 0; i < 300; ++i) {
    text += " function { signature { name: 'F" + std::to_string(i) +
            "' } node_def { name: 'n' op: 'F" + std::to_string(i + 1) + "' } }";
  }
  Import(text + " }");
  EXPECT_THAT(status, FailsWith(TF_RESOURCE_EXHAUSTED, "Limits::nesting"));
}

constexpr char kEndlessLoop[] = R"(
    node { name: "yes" op: "Const" attr { key: "dtype" value { type: DT_BOOL } }
           attr { key: "value" value { tensor { dtype: DT_BOOL tensor_shape {} bool_val: true } } } }
    node { name: "loop" op: "While" input: "yes" attr { key: "T" value { list { type: DT_BOOL } } }
           attr { key: "cond" value { func { name: "Both" } } }
           attr { key: "body" value { func { name: "Both" } } } }
    library { function {
      signature { name: "Both" input_arg { name: "a" type: DT_BOOL }
                  output_arg { name: "b" type: DT_BOOL } }
      node_def { name: "and" op: "LogicalAnd" input: "a" input: "a" }
      ret { key: "b" value: "and:z:0" } } })";

class EndlessLoop : public Api {
 protected:
  EndlessLoop() { Import(kEndlessLoop); }

  TF_Code RunLoop(const proto::RunOptions& run_options = {}) {
    const std::string bytes = run_options.SerializeAsString();
    const TF_Buffer buffer{bytes.data(), bytes.size(), nullptr};
    const TF_Output fetch = Named("loop");
    TF_Tensor* result = nullptr;
    TF_SessionRun(session, &buffer, nullptr, nullptr, 0, &fetch, &result, 1, nullptr, 0, nullptr,
                  status);
    return TF_GetCode(status);
  }
};

TEST_F(EndlessLoop, EndsAtTheRunsTimeout) {
  proto::RunOptions run_options;
  run_options.set_timeout_in_ms(5);
  EXPECT_EQ(RunLoop(run_options), TF_DEADLINE_EXCEEDED);
}

TEST_F(EndlessLoop, EndsAtTheSessionsTimeout) {
  proto::ConfigProto config;
  config.set_operation_timeout_in_ms(5);
  const std::string bytes = config.SerializeAsString();
  TF_SetConfig(options, bytes.data(), bytes.size(), status);
  TF_DeleteSession(std::exchange(session, TF_NewSession(graph, options, status)), status);
  EXPECT_EQ(RunLoop(), TF_DEADLINE_EXCEEDED);
}

TEST_F(EndlessLoop, EndsWhenTheSessionIsClosed) {
  const std::jthread closer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    TF_CloseSession(session, OwnedStatus(TF_NewStatus()).get());
  });
  EXPECT_EQ(RunLoop(), TF_CANCELLED);
}

TEST_F(Api, ANullSessionHasNoDevices) {
  EXPECT_EQ(TF_SessionListDevices(nullptr, status), nullptr);
  EXPECT_THAT(status, FailsWith(TF_INVALID_ARGUMENT, "null"));
}

TEST_F(Api, WhatIsNotImplementedSaysSo) {
  EXPECT_EQ(TF_NewServer("", 0, status), nullptr);
  EXPECT_THAT(status, FailsWith(TF_UNIMPLEMENTED, "TF_NewServer"));

  const OwnedOp op(TFE_NewOp(context, "Neg", status));
  TFE_OpSetAttrFunctionName(op.get(), "f", "g", 1);
  EXPECT_EQ(Execute(op, Floats({1})), nullptr);
  EXPECT_THAT(status, FailsWith(TF_UNIMPLEMENTED, "TFE_OpSetAttrFunctionName"));

  Import(kNegation);
  TF_SetRequestedDevice(graph, Named("y").oper, "/cpu:0");
  Run(Named("x"), Floats({1}), Named("y"));
  EXPECT_THAT(status, FailsWith(TF_UNIMPLEMENTED, "TF_SetRequestedDevice"));
}

}  // namespace
}  // namespace weir
