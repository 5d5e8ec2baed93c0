// Keeps one SavedModel loaded in a library with TensorFlow's C API, on one thread, and times it in
// the turns that turns.py asks for.
//
//   time_serving LIBRARY MODEL RESULT.npy FETCH FEED=REQUESTS.npy...
//
// Each REQUESTS has one value of its feed for each request. The runs take them in turn, so the
// sizes that depend on a request's text vary as they would in a server. RESULT gets all the
// answers.

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tensorflow/c/c_api.h"
#include "weir/graph/node.h"
#include "weir/weir.h"

namespace weir::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void* library = nullptr;

#define WEIR_TF(name)                                                        \
  ([] {                                                                      \
    static auto* const found =                                               \
        reinterpret_cast<decltype(&TF_##name)>(dlsym(library, "TF_" #name)); \
    return found;                                                            \
  }())

void Check(bool ok, std::string_view message) {
  if (ok) return;
  std::cerr << message << "\n";
  std::exit(1);
}

TF_Tensor* RequestIn(const Tensor& requests, int64_t index) {
  const Shape shape(requests.shape().sizes().subspan(1));
  const int64_t count = shape.num_elements();
  const size_t bytes =
      count * (requests.dtype() == kString ? sizeof(TF_TString) : SizeOf(requests.dtype()));
  TF_Tensor* tensor = WEIR_TF(AllocateTensor)(static_cast<TF_DataType>(requests.dtype()),
                                              shape.begin(), shape.rank(), bytes);
  if (requests.dtype() != kString) {
    std::memcpy(WEIR_TF(TensorData)(tensor),
                static_cast<const char*>(requests.data()) + index * bytes, bytes);
    return tensor;
  }
  const auto* text = static_cast<const std::string*>(requests.data()) + index * count;
  for (TF_TString& element :
       std::span(static_cast<TF_TString*>(WEIR_TF(TensorData)(tensor)), count)) {
    WEIR_TF(StringInit)(&element);
    WEIR_TF(StringCopy)(&element, text->data(), text->size());
    ++text;
  }
  return tensor;
}

// It is kept until the process ends, and so frees nothing.
class Server {
 public:
  Server(const char* model, std::string_view fetch, std::span<char*> feeds) {
    // A ConfigProto with one thread for each op, and -1 between them, which keeps a run on the
    // caller's.
    const std::string config = "\x10\x01\x28" + std::string(9, '\xFF') + "\x01";
    TF_SessionOptions* options = WEIR_TF(NewSessionOptions)();
    WEIR_TF(SetConfig)(options, config.data(), config.size(), status_);
    const char* tag = "serve";
    session_ = WEIR_TF(LoadSessionFromSavedModel)(options, nullptr, model, &tag, 1, graph_, nullptr,
                                                  status_);
    Check(session_ != nullptr, WEIR_TF(Message)(status_));
    fetch_ = Find(fetch);
    for (const std::string_view feed : feeds) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(feed, absl::MaxSplits('=', 1));
      const Result<Tensor> values = LoadNpy(parts.second);
      Check(values.ok(), values.status().message());
      feeds_.push_back(Find(parts.first));
      requests_.resize(values->shape()[0]);
      for (int64_t i = 0; i < std::ssize(requests_); ++i)
        requests_[i].push_back(RequestIn(*values, i));
    }
  }

  size_t num_requests() const { return requests_.size(); }

  // Serves the next request, and appends its answer, which is float32, unless `answers` is null.
  void Serve(std::vector<float>* answers = nullptr) {
    TF_Tensor* result = nullptr;
    WEIR_TF(SessionRun)(
        session_, nullptr, feeds_.data(), requests_[served_++ % requests_.size()].data(),
        static_cast<int>(feeds_.size()), &fetch_, &result, 1, nullptr, 0, nullptr, status_);
    if (result == nullptr) Check(false, WEIR_TF(Message)(status_));
    const auto* first = static_cast<const float*>(WEIR_TF(TensorData)(result));
    if (answers != nullptr)
      answers->insert(answers->end(), first, first + WEIR_TF(TensorElementCount)(result));
    WEIR_TF(DeleteTensor)(result);
  }

 private:
  TF_Output Find(std::string_view tensor) const {
    const auto [node, index] = SplitOutputName(tensor);
    return {WEIR_TF(GraphOperationByName)(graph_, std::string(node).c_str()), index};
  }

  TF_Status* status_ = WEIR_TF(NewStatus)();
  TF_Graph* graph_ = WEIR_TF(NewGraph)();
  TF_Session* session_ = nullptr;
  TF_Output fetch_ = {};
  std::vector<TF_Output> feeds_;
  std::vector<std::vector<TF_Tensor*>> requests_;
  size_t served_ = 0;
};

void TakeTurns(std::span<char*> words) {
  library = dlopen(words[0], RTLD_NOW);
  if (library == nullptr) Check(false, dlerror());
  const Clock::time_point loading = Clock::now();
  Server server(words[1], words[3], words.subspan(4));
  std::vector<float> answers;
  server.Serve(&answers);
  const Seconds started = Clock::now() - loading;
  for (size_t i = 1; i < server.num_requests(); ++i) server.Serve(&answers);
  const Status saved = SaveNpy(Tensor::Of(answers, {std::ssize(answers)}), words[2]);
  Check(saved.ok(), saved.message());
  std::cout << absl::StreamFormat("{\"start_ms\": %.1f}\n", 1000 * started.count()) << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    std::vector<double> times;
    for (const Clock::time_point first = Clock::now();
         times.empty() || Clock::now() - first < Seconds(seconds);) {
      const Clock::time_point start = Clock::now();
      server.Serve();
      times.push_back(Seconds(Clock::now() - start).count());
    }
    std::cout << "{\"times\": [[" << absl::StrJoin(times, ",") << "]]}\n" << std::flush;
  }
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  weir::bench::Check(argc >= 6,
                     "usage: time_serving LIBRARY MODEL RESULT.npy FETCH FEED=REQUESTS.npy...");
  weir::bench::TakeTurns(std::span(argv, argc).subspan(1));
}
