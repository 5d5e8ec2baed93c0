#include "weir/tests/ops/cuda/emulation/compiler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "weir/core/errors.h"
#ifdef WEIR_HAVE_NVRTC
#include "weir/ops/cuda/nvidia/nvrtc.h"
#endif

namespace weir::cuda {
namespace {

namespace fs = std::filesystem;

constexpr SourceFile kHeaders[] = {
#include "tests/ops/cuda/emulation/headers.inc"
};

constexpr std::string_view kCommand = WEIR_HOST_COMPILER
    " -std=c++20 -Og -fno-strict-aliasing -fno-exceptions -fPIC -shared -fvisibility=hidden -I."
    " -fsanitize=alignment -fsanitize-undefined-trap-on-error"
    " -include weir/tests/ops/cuda/emulation/builtins.cuh program.cc -o program.so -lm 2>log";

class TemporaryDirectory {
 public:
  ~TemporaryDirectory() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }

  void Write(std::string_view name, std::string_view bytes) const {
    fs::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
  }

  std::string Read(std::string_view name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path_ / name, std::ios::binary).rdbuf();
    return bytes.str();
  }

 private:
  std::random_device random_;
  const fs::path path_ = fs::temp_directory_path() / absl::StrCat("weir-", random_(), random_());
};

}  // namespace

std::string DescribeHostCompiler() {
  std::string description(kCommand);
  for (const SourceFile& file : kHeaders) description += file.text;
  return description;
}

Result<std::string> CompileForHost(const Program& program) {
#ifdef WEIR_HAVE_NVRTC
  for (const int architecture : {80, 90}) {
    if (program.file == "gemm.cuh") break;  // nvrtc_test.cc has all of those.
    WEIR_RETURN_IF_ERROR(CompileCubin(program, architecture).status());
  }
#endif
  const TemporaryDirectory directory;
  for (const SourceFile& file : KernelSources()) directory.Write(file.path, file.text);
  for (const SourceFile& file : kHeaders) directory.Write(file.path, file.text);
  directory.Write("program.cc",
                  absl::StrCat(program.Source(), R"(extern "C" [[gnu::visibility("default")]] )",
                               "const EmulatedKernel weir_emulated_kernel = Exported<",
                               program.entry, ">::kDescription;\n"));
  const std::string command = absl::StrCat("cd '", directory.path().string(), "' && ", kCommand);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is made of the test's own paths.
  if (std::system(command.c_str()) != 0) {
    return Internal("cannot compile ", program.entry, " for the host: ", directory.Read("log"));
  }
  return directory.Read("program.so");
}

Result<std::unique_ptr<Function>> LoadOnHost(const std::string& library) {
  const TemporaryDirectory directory;
  directory.Write("program.so", library);
  void* handle = dlopen((directory.path() / "program.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return Internal("cannot load an emulated kernel: ", dlerror());
  auto function = std::make_unique<EmulatedFunction>();
  function->kernel = static_cast<const EmulatedKernel*>(dlsym(handle, "weir_emulated_kernel"));
  return function;
}

}  // namespace weir::cuda
