// When a session takes the GPU, which here is the emulated one.

#include <gtest/gtest.h>

#include <string>

#include "google/protobuf/text_format.h"
#include "tensorflow/c/c_api.h"
#include "weir/proto/c_api.pb.h"

namespace weir {
namespace {

// How many devices a session has, or -1 if the config is refused.
int CountDevices(const std::string& config_text, const char* device_of_node = "") {
  proto::ConfigProto config;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(config_text, &config));
  const std::string bytes = config.SerializeAsString();
  TF_Status* status = TF_NewStatus();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* node = TF_NewOperation(graph, "NoOp", "node");
  TF_SetDevice(node, device_of_node);
  TF_FinishOperation(node, status);

  int count = -1;
  TF_SetConfig(options, bytes.data(), bytes.size(), status);
  if (TF_GetCode(status) == TF_OK) {
    TF_Session* session = TF_NewSession(graph, options, status);
    TF_DeviceList* devices = TF_SessionListDevices(session, status);
    count = TF_DeviceListCount(devices);
    TF_DeleteDeviceList(devices);
    TF_DeleteSession(session, status);
  }
  TF_DeleteGraph(graph);
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return count;
}

TEST(Gpu, IsTakenOnlyIfTheConfigOrANodeAsks) {
  EXPECT_EQ(CountDevices(""), 1);
  EXPECT_EQ(CountDevices("", "/device:GPU:0"), 2);
  EXPECT_EQ(CountDevices("device_count { key: 'GPU' value: 1 }"), 2);
  EXPECT_EQ(CountDevices("device_count { key: 'GPU' value: 0 }", "/device:GPU:0"), 1);
}

TEST(Gpu, IsTheFirstOfTheVisibleOnes) {
  EXPECT_EQ(CountDevices("gpu_options { visible_device_list: '0, 3' }"), 2);
  EXPECT_EQ(CountDevices("gpu_options { visible_device_list: '3,0' }"), 1);  // There are only two.
  EXPECT_EQ(CountDevices("gpu_options { visible_device_list: '1' }"), 2);
  EXPECT_EQ(CountDevices("gpu_options { visible_device_list: '0,first' }"), -1);
}

}  // namespace
}  // namespace weir
