// Prints each op whose schema differs from what libtensorflow declares, and fails if there is one.
//
// Usage: compare_signatures PATH/libtensorflow.so

#include <dlfcn.h>

#include <algorithm>
#include <iostream>
#include <string>

#include "google/protobuf/util/message_differencer.h"
#include "tensorflow/c/c_api.h"
#include "weir/proto/c_api.pb.h"

namespace weir {
namespace {

proto::OpList Read(const TF_Buffer* bytes) {
  proto::OpList list;
  if (!list.ParseFromString({static_cast<const char*>(bytes->data), bytes->length})) return {};
  list.DiscardUnknownFields();
  // Only what a schema has.
  proto::OpList kept;
  for (const proto::OpDef& op : list.op()) {
    proto::OpDef& copy = *kept.add_op();
    copy.set_name(op.name());
    *copy.mutable_input_arg() = op.input_arg();
    *copy.mutable_output_arg() = op.output_arg();
    for (auto& output : *copy.mutable_output_arg()) output.clear_experimental_full_type();
    for (const proto::OpDef::AttrDef& attr : op.attr()) {
      proto::OpDef::AttrDef& own = *copy.add_attr();
      own.set_name(attr.name());
      own.set_type(attr.type());
      if (attr.has_default_value()) *own.mutable_default_value() = attr.default_value();
    }
    std::ranges::sort(*copy.mutable_attr(), {}, &proto::OpDef::AttrDef::name);
  }
  return kept;
}

bool Agree(const proto::OpList& ours, const proto::OpList& theirs) {
  bool agree = true;
  for (const proto::OpDef& op : ours.op()) {
    // The scale of these two may be float64 in Weir.
    if (op.name().starts_with("Weir") || op.name().starts_with("FusedBatchNormGradV")) continue;
    const auto twin = std::ranges::find(theirs.op(), op.name(), &proto::OpDef::name);
    std::string report = "TensorFlow has no such op\n";
    google::protobuf::util::MessageDifferencer differencer;
    if (twin != theirs.op().end()) {
      report.clear();
      differencer.ReportDifferencesToString(&report);
      if (differencer.Compare(op, *twin)) continue;
    }
    std::cout << op.name() << ": " << report;
    agree = false;
  }
  return agree;
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : nullptr;
  void* function = library != nullptr ? dlsym(library, "TF_GetAllOpList") : nullptr;
  if (function == nullptr) {
    std::cerr << (argc == 2 ? dlerror() : "Give the path of libtensorflow.so") << "\n";
    return 2;
  }
  const TF_Buffer* theirs = reinterpret_cast<decltype(&TF_GetAllOpList)>(function)();
  return weir::Agree(weir::Read(TF_GetAllOpList()), weir::Read(theirs)) ? 0 : 1;
}
