// Times each case through TF_SessionRun, on the graph as Weir saves it. The library is
// libtensorflow, or Weir's libweir_c.so.
//
// Usage: libtensorflow_bench PATH/libtensorflow.so [--benchmark_...]

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <type_traits>
#include <vector>

#include "weir/bench/cases.h"
#include "weir/formats/model.h"

namespace weir::bench {
namespace {

// TF_Output.
struct Endpoint {
  void* operation;
  int index;
};

// The part of tensorflow/c/c_api.h that is used here, with its opaque types as void.
class Api {
 public:
  explicit Api(void* library) : library_(library) {}

 private:
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  void* library_;

 public:
#define WEIR_TF(name, ...) std::add_pointer_t<__VA_ARGS__> name = Find<__VA_ARGS__>("TF_" #name)
  WEIR_TF(NewStatus, void*());
  WEIR_TF(Message, const char*(void* status));
  WEIR_TF(NewGraph, void*());
  WEIR_TF(NewBufferFromString, void*(const void* data, size_t size));
  WEIR_TF(NewImportGraphDefOptions, void*());
  WEIR_TF(GraphImportGraphDef, void(void* graph, void* buffer, void* options, void* status));
  WEIR_TF(GraphOperationByName, void*(void* graph, const char* name));
  WEIR_TF(NewSessionOptions, void*());
  WEIR_TF(SetConfig, void(void* options, const void* proto, size_t size, void* status));
  WEIR_TF(NewSession, void*(void* graph, void* options, void* status));
  WEIR_TF(AllocateTensor, void*(int dtype, const int64_t* sizes, int rank, size_t bytes));
  WEIR_TF(TensorData, void*(void* tensor));
  WEIR_TF(TensorByteSize, size_t(void* tensor));
  WEIR_TF(DeleteTensor, void(void* tensor));
  WEIR_TF(SessionRun, void(void* session, void* options, const Endpoint* feeds, void* const* inputs,
                           int num_feeds, const Endpoint* fetches, void** outputs, int num_fetches,
                           void* targets, int num_targets, void* metadata, void* status));
#undef WEIR_TF
};

// A ConfigProto that sets intra_op_parallelism_threads (field 2) and inter_op_parallelism_threads
// (field 5). With -1 for the latter, ops run on the calling thread.
std::string Config(bool on_caller) {
  const std::string threads(1, static_cast<char>(Threads()));
  return "\x10" + threads + "\x28" + (on_caller ? std::string(9, '\xFF') + "\x01" : threads);
}

// A case in a TensorFlow session. It is kept until the process ends, and so frees nothing.
class LoadedCase {
 public:
  LoadedCase(const Api& tf, const Case& c, bool on_caller) : tf_(tf) {
    const std::string bytes = *SaveToBytes(c.graph), config = Config(on_caller);
    void* graph = tf.NewGraph();
    tf.GraphImportGraphDef(graph, tf.NewBufferFromString(bytes.data(), bytes.size()),
                           tf.NewImportGraphDefOptions(), status_);
    Check();
    void* options = tf.NewSessionOptions();
    tf.SetConfig(options, config.data(), config.size(), status_);
    Check();
    session_ = tf.NewSession(graph, options, status_);
    Check();
    fetch_ = {tf.GraphOperationByName(graph, c.fetch.name().c_str())};
    for (size_t i = 0; i < c.feeds.size(); ++i) {
      const Tensor& input = c.inputs[i];
      feeds_.push_back({tf.GraphOperationByName(graph, c.feeds[i].name().c_str())});
      inputs_.push_back(tf.AllocateTensor(static_cast<int>(input.dtype()), input.shape().begin(),
                                          input.shape().rank(), input.num_bytes()));
      std::memcpy(tf.TensorData(inputs_.back()), input.data(), input.num_bytes());
    }
  }

  // The caller deletes the result.
  void* Run() const {
    void* result = nullptr;
    tf_.SessionRun(session_, nullptr, feeds_.data(), inputs_.data(),
                   static_cast<int>(feeds_.size()), &fetch_, &result, 1, nullptr, 0, nullptr,
                   status_);
    if (result == nullptr) Check();
    return result;
  }

 private:
  void Check() const {
    if (*tf_.Message(status_) == '\0') return;
    std::cerr << "libtensorflow: " << tf_.Message(status_) << "\n";
    std::exit(1);
  }

  const Api& tf_;
  void* status_ = tf_.NewStatus();
  void* session_ = nullptr;
  std::vector<Endpoint> feeds_;
  std::vector<void*> inputs_;
  Endpoint fetch_ = {};
};

void Register(const Api& tf, const Case& c, bool on_caller) {
  const auto time = [&tf, c, loaded = LoadedCase(tf, c, on_caller)](benchmark::State& state) {
    void* first = loaded.Run();
    const bool right = c.IsResult(tf.TensorData(first), tf.TensorByteSize(first));
    tf.DeleteTensor(first);
    if (!right) return state.SkipWithError("the result is wrong");
    for ([[maybe_unused]] auto _ : state) tf.DeleteTensor(loaded.Run());
  };
  benchmark::RegisterBenchmark((on_caller ? "tf_caller/" : "tf/") + c.name, time)->UseRealTime();
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (library == nullptr) {
    std::cerr << (argc == 2 ? dlerror() : "Give the path of libtensorflow.so") << "\n";
    return 2;
  }
  const weir::bench::Api tf(library);
  for (const weir::bench::Case& c : weir::bench::Cases()) {
    for (const bool on_caller : {false, true}) Register(tf, c, on_caller);
  }
  benchmark::RunSpecifiedBenchmarks();
}
