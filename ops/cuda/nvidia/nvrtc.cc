#include "weir/ops/cuda/nvidia/nvrtc.h"

#include <nvrtc.h>

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

// With -default-device the kernel sources and the headers they share with the host are plain C++.
std::vector<std::string> Options(int architecture) {
  return {absl::StrCat("-arch=sm_", architecture), "-std=c++20", "-default-device"};
}

Status Check(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? Status() : Internal("NVRTC: ", nvrtcGetErrorString(result));
}

Result<std::string> Read(nvrtcProgram unit, decltype(nvrtcGetCUBINSize) get_size,
                         decltype(nvrtcGetCUBIN) get_bytes) {
  size_t size = 0;
  WEIR_RETURN_IF_ERROR(Check(get_size(unit, &size)));
  std::string bytes(size, '\0');
  WEIR_RETURN_IF_ERROR(Check(get_bytes(unit, bytes.data())));
  return bytes;
}

}  // namespace

Result<std::string> CompileCubin(const Program& program, int architecture) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const SourceFile& file : KernelSources()) {
    paths.push_back(file.path.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
    texts.push_back(file.text.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  }
  nvrtcProgram unit = nullptr;
  WEIR_RETURN_IF_ERROR(
      Check(nvrtcCreateProgram(&unit, program.Source().c_str(), "program.cu",
                               static_cast<int>(paths.size()), texts.data(), paths.data())));
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&unit); };
  WEIR_RETURN_IF_ERROR(Check(nvrtcAddNameExpression(unit, program.entry.c_str())));

  const std::vector<std::string> options = Options(architecture);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  if (nvrtcCompileProgram(unit, static_cast<int>(words.size()), words.data()) != NVRTC_SUCCESS) {
    WEIR_ASSIGN_OR_RETURN(const std::string log,
                          Read(unit, nvrtcGetProgramLogSize, nvrtcGetProgramLog));
    return Internal("NVRTC cannot compile ", program.entry, ": ", log.c_str());
  }
  const char* name = nullptr;
  WEIR_RETURN_IF_ERROR(Check(nvrtcGetLoweredName(unit, program.entry.c_str(), &name)));
  WEIR_ASSIGN_OR_RETURN(const std::string cubin, Read(unit, nvrtcGetCUBINSize, nvrtcGetCUBIN));
  return name + ('\0' + cubin);
}

std::string DescribeNvrtc(int architecture) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return absl::StrCat("NVRTC ", major, ".", minor, " ", absl::StrJoin(Options(architecture), " "));
}

}  // namespace weir::cuda
