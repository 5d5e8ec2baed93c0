// What Weir and oneDNN, as GCC 14 compiles them, need and GCC 12's libstdc++
// lacks. With this the package runs on the system's libstdc++. A newer copy of its own would not
// do, as a process has room for only one, and the program may have loaded the system's already.

#include <cxxabi.h>

#include <exception>
#include <ios>
#include <string>

// From GCC 13 on, <iostream> leaves it to libstdc++ to construct std::cout and the other streams.
const std::ios_base::Init kStreams;  // NOLINT(bugprone-throwing-static-initialization)

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

// Called when an exception leaves a noexcept function. Catching it lets the handler name it.
// NOLINTNEXTLINE(clang-diagnostic-reserved-*)
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
