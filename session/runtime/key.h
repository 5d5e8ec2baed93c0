// Keys are strings of raw bytes, which are quick to build and to compare.

#ifndef WEIR_SESSION_RUNTIME_KEY_H_
#define WEIR_SESSION_RUNTIME_KEY_H_

#include <cstdint>
#include <span>
#include <string>

namespace weir {

inline void AppendToKey(std::string& key, std::span<const int64_t> integers) {
  key.append(reinterpret_cast<const char*>(integers.data()), integers.size_bytes());
}

inline void AppendToKey(std::string& key, int64_t integer) { AppendToKey(key, {&integer, 1}); }

}  // namespace weir

#endif  // WEIR_SESSION_RUNTIME_KEY_H_
