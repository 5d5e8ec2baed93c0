// Uses Weir between calls of the system's protobuf and Abseil, which are of other versions than its
// own, and passes a tensor through the structures of DLPack's own header. It leaves a model and an
// input for the other programs.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <dlpack/dlpack.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/text_format.h>

#include <cstdlib>
#include <iostream>

#include "weir/formats/dlpack.h"
#include "weir/weir.h"

namespace {

void Must(const weir::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::exit(1);
}

template <typename T>
T Must(weir::Result<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace

int main() {
  // Both protobufs register a message of this name, which is fatal if they share their tables.
  google::protobuf::Value factor;
  if (!google::protobuf::TextFormat::ParseFromString("number_value: 3", &factor)) return 1;

  const weir::Graph built;
  weir::Identity(weir::Placeholder(built, "x", weir::kFloat32) * factor.number_value(), "y");
  const std::string text = Must(weir::SaveToBytes(built, weir::GraphFormat::kText));
  const weir::Session session(Must(weir::LoadFromBytes(text, weir::GraphFormat::kText)));

  float x[] = {1, 2};
  int64_t size = 2;
  DLManagedTensor given = {
      .dl_tensor = {
          .data = x, .device = {kDLCPU}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = &size}};
  absl::flat_hash_map<std::string, weir::Tensor> tensors = {{"x", Must(weir::FromDLPack(&given))}};
  tensors["y"] = Must(session.Run({{"x", tensors.at("x")}}, {"y"}))[0];

  Must(weir::Save(built, "model.pb"));
  Must(weir::SaveNpy(tensors.at("x"), "x.npy"));

  DLManagedTensor* taken = Must(weir::ToDLPack(tensors.at("y")));
  const DLTensor& y = taken->dl_tensor;
  std::cout << absl::StrCat(factor.GetDescriptor()->full_name(), " ",
                            static_cast<const float*>(y.data)[y.shape[0] - 1], "\n");
  taken->deleter(taken);
}
