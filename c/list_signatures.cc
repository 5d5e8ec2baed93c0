// Prints signatures.inc: what libtensorflow declares for each op that Weir has.
//
// Usage: list_signatures PATH/libtensorflow.so

#include <dlfcn.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/text_format.h"
#include "tensorflow/c/c_api.h"
#include "weir/built_in.h"
#include "weir/proto/c_api.pb.h"

namespace weir {
namespace {

// Calls, which are inlined, an op that only the eager API has, and those around a saver.
constexpr std::string_view kOtherOps[] = {"PartitionedCall", "StatefulPartitionedCall",
                                          "StringFormat",    "MergeV2Checkpoints",
                                          "RestoreV2",       "SaveV2",
                                          "ShardedFilename", "StaticRegexFullMatch",
                                          "StringJoin"};

void AppendArgument(std::string* text, const proto::OpDef::ArgDef& argument) {
  absl::StrAppend(text, argument.name(), " ",
                  argument.type() != 0 ? proto::DataType_Name(argument.type()) : "",
                  argument.type_attr(), argument.type_list_attr(), argument.is_ref() ? "&" : "",
                  argument.number_attr().empty() ? "" : " ", argument.number_attr());
}

void AppendAttr(std::string* text, const proto::OpDef::AttrDef& attr) {
  absl::StrAppend(text, attr.name(), " ", attr.type());
  if (!attr.has_default_value()) return;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string value;
  if (!printer.PrintToString(attr.default_value(), &value)) value = "?";
  absl::StrAppend(text, " ", absl::StrReplaceAll(absl::StripAsciiWhitespace(value), {{"\"", "'"}}));
}

void Print(const proto::OpList& list) {
  std::map<std::string, std::vector<std::string>> ops_by_signature;
  for (const proto::OpDef& op : list.op()) {
    if (BuiltInOps().Find(op.name()) == nullptr && std::ranges::count(kOtherOps, op.name()) == 0) {
      continue;
    }
    const std::string signature =
        absl::StrCat("\"", absl::StrJoin(op.input_arg(), "; ", AppendArgument), "\", \"",
                     absl::StrJoin(op.output_arg(), "; ", AppendArgument), "\", \"",
                     absl::StrJoin(op.attr(), "; ", AppendAttr), "\"");
    ops_by_signature[signature].push_back(op.name());
  }
  std::vector<std::string> rows;
  for (auto& [signature, ops] : ops_by_signature) {
    std::ranges::sort(ops);
    rows.push_back(absl::StrCat("{\"", absl::StrJoin(ops, " "), "\", ", signature, "},\n"));
  }
  std::ranges::sort(rows);
  std::cout << "// Written by //c:list_signatures. signature.cc says what the rows mean.\n"
            << absl::StrJoin(rows, "");
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  void* function = library != nullptr ? dlsym(library, "TF_GetAllOpList") : nullptr;
  if (function == nullptr) {
    std::cerr << (argc == 2 ? dlerror() : "Give the path of libtensorflow.so") << "\n";
    return 2;
  }
  const TF_Buffer* bytes = reinterpret_cast<decltype(&TF_GetAllOpList)>(function)();
  weir::proto::OpList list;
  if (!list.ParseFromString({static_cast<const char*>(bytes->data), bytes->length})) return 1;
  weir::Print(list);
}
