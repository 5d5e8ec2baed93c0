// Strings as the bytes of numbers.

#include <algorithm>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/records/families.h"

namespace weir::host {
namespace {

struct RawFormat {
  DType dtype;
  bool little_endian;
};

Params ParseRawFormat(AttrReader& attrs) {
  return Params::Of(
      RawFormat{ParseDType(attrs, "out_type", kNumbers), attrs.Get<bool>("little_endian")});
}

Status InferRaw(Inference& node) {
  const DType dtype = node.params<RawFormat>().dtype;
  int64_t count = kAny;
  if (node.num_inputs() == 2) {
    WEIR_ASSIGN_OR_RETURN(count, SizeFrom(node, 1, "the length"));
    if (count != kAny) count /= static_cast<int64_t>(SizeOf(dtype));
  }
  node.AddOutput(dtype, node.shape(0).has_rank() ? Joined(node.shape(0), {count}) : node.shape(0));
  return {};
}

// With a length, each string is cut or padded to it.
Status ReadRaw(const HostCall& call) {
  const auto [dtype, little_endian] = call.params<RawFormat>();
  const std::span strings = call.strings(0);
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int64_t length = call.num_inputs() == 2 ? call.integers(1)[0]
                         : strings.empty()      ? 0
                                                : std::ssize(strings[0]);
  if (length < 0 || length % size != 0)
    return InvalidArgument(length, " bytes are no whole number of ", dtype);
  WEIR_RETURN_IF_ERROR(call.Make(0, Joined(call.shape(0), {length / size})));
  char* to = static_cast<char*>(call.output(0).mutable_data());
  for (const std::string& bytes : strings) {
    if (call.num_inputs() == 1 && std::ssize(bytes) != length)
      return InvalidArgument("string ", &bytes - strings.data(), " has ",
                             Counted(bytes.size(), "byte"), ", but string 0 has ", length);
    std::fill(std::copy_n(bytes.begin(), std::min(length, std::ssize(bytes)), to), to + length, 0);
    for (int64_t at = 0; at < length && !little_endian; at += size)
      std::reverse(to + at, to + at + size);
    to += length;
  }
  return {};
}

constexpr OpDef kRawOps[] = {
    Measured<InferRaw, ReadRaw>(
        "DecodePaddedRaw",
        "input_bytes: string, fixed_length: int32 -> output: out_type; little_endian: bool = true",
        ParseRawFormat, {1, 1}),
    Measured<InferRaw, ReadRaw>("DecodeRaw",
                                "bytes: string -> output: out_type; little_endian: bool = true",
                                ParseRawFormat),
};

}  // namespace

std::span<const OpDef> RawOps() { return kRawOps; }

}  // namespace weir::host
