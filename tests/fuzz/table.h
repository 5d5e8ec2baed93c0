// Writing the index of a variable bundle.

#ifndef WEIR_TESTS_FUZZ_TABLE_H_
#define WEIR_TESTS_FUZZ_TABLE_H_

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "weir/core/files/file.h"
#include "weir/formats/io/masked_crc.h"

namespace weir::fuzz {

inline std::string Varint(uint64_t value) {
  std::array<uint8_t, 10> bytes;
  return {bytes.data(),
          google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
}

// A sorted table with one block, whose last byte says how it is compressed.
inline std::string TableOf(std::string_view block) {
  std::string file;
  const auto append = [&](std::string_view bytes) {
    const std::string handle = Varint(file.size()) + Varint(bytes.size() - 1);
    absl::StrAppend(&file, bytes, BytesOf(MaskedCrc(bytes)));
    return handle;
  };
  const std::string entries = append(block), no_restarts(5, '\0');
  std::string footer = append(no_restarts);
  footer += append(std::string(2, '\0') + Varint(entries.size()) + entries + no_restarts);
  footer.resize(40);
  return absl::StrCat(file, footer, BytesOf(uint64_t{0xDB4775248B80FB57}));
}

}  // namespace weir::fuzz

#endif  // WEIR_TESTS_FUZZ_TABLE_H_
