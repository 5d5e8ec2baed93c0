#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <string>

#include "tensorflow/c/c_api.h"
#include "weir/proto/c_api.pb.h"

namespace weir {
namespace {

TEST(Signatures, CoverEachOfTensorFlowsOpsThatWeirHas) {
  TF_Buffer* buffer = TF_GetAllOpList();
  proto::OpList list;
  ASSERT_TRUE(list.ParseFromString({static_cast<const char*>(buffer->data), buffer->length}));
  TF_DeleteBuffer(buffer);
  std::set<std::string> declared;
  for (const proto::OpDef& op : list.op()) {
    declared.insert(op.name());
    for (const proto::OpDef::AttrDef& attr : op.attr()) {
      if (!attr.has_default_value()) continue;
      EXPECT_NE(attr.default_value().value_case(), 0) << op.name() << " " << attr.name();
    }
  }

  std::ifstream table("docs/ops.md");
  int rows = 0;
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with("| `") || line.starts_with("| `Weir")) continue;
    const std::string op = line.substr(3, line.find('`', 3) - 3);
    EXPECT_TRUE(declared.contains(op)) << op << " is missing";
    ++rows;
  }
  EXPECT_GT(rows, 300);
  EXPECT_TRUE(declared.contains("WeirGelu"));
}

}  // namespace
}  // namespace weir
