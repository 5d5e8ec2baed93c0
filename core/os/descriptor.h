#ifndef WEIR_CORE_OS_DESCRIPTOR_H_
#define WEIR_CORE_OS_DESCRIPTOR_H_

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace weir {

// Owns a file descriptor, or the -1 of a call that failed. What fails leaves its reason in errno.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (ok()) close(number_);
  }

  bool ok() const { return number_ >= 0; }
  int get() const { return number_; }

  // Writes all of `bytes` at the present position.
  bool Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) bytes.remove_prefix(written);
    }
    return true;
  }

 private:
  int number_;
};

}  // namespace weir

#endif  // WEIR_CORE_OS_DESCRIPTOR_H_
