#include <iostream>

#include "weir/weir.h"

using namespace weir;

Status Finetune(const Graph& model) {
  const Result<Graph> graph = nn::AddLora(model, {{"*/query", "*/value"}});
  if (!graph.ok()) return graph.status();
  FreezeSpec spec;
  for (const Output& input : graph->inputs()) spec.inputs.push_back({input.name(), input});
  const Output logits = nn::Dense("head", 4)(Mean(graph->Find("last_hidden_state"), 1));
  const Output loss = nn::SoftmaxCrossEntropy(logits, Placeholder(*graph, "labels", kInt64));
  const Output step = nn::Minimize(loss, nn::AdamW{.rate = 1e-3});

  std::vector<Feed> batch;
  for (const Output& input : graph->inputs()) {
    const Result<Tensor> values = LoadNpy(input.name() + ".npy");
    if (!values.ok()) return values.status();
    batch.push_back({input, *values});
  }
  const Session session(*graph);
  for (int i = 0; i < 20; ++i) {
    const auto fetched = session.Run(batch, {loss}, {step});
    if (!fetched.ok()) return fetched.status();
    std::cout << fetched->front() << '\n';
  }
  spec.outputs = {{"logits", logits}};
  const Result<Graph> frozen = Freeze(session, spec);
  return frozen.ok() ? Save(*frozen, "tuned.onnx") : frozen.status();
}

int main() {
  const Result<Graph> model = Load("model.onnx");
  const Status status = model.ok() ? Finetune(*model) : model.status();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
