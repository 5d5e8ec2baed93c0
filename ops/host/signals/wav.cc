#include <algorithm>
#include <cstring>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/signals/families.h"

namespace weir::host {
namespace {

// -1 stands for what the file has.
struct WavRequest {
  int64_t samples;
  int64_t channels;
};

Params ParseWavRequest(AttrReader& attrs) {
  return Params::Of(WavRequest{ParseAtLeast(attrs, "desired_samples", -1),
                               ParseAtLeast(attrs, "desired_channels", -1)});
}

Status InferAudio(Inference& node) {
  node.AddOutput(kFloat32, {node.params<WavRequest>().samples, node.params<WavRequest>().channels});
  node.AddOutput(kInt32, {});
  return ExpectScalars(node, {0});
}

template <typename T>
T NumberAt(std::string_view bytes, size_t offset) {
  T number;
  std::memcpy(&number, &bytes[offset], sizeof(T));
  return number;
}

Result<std::string_view> FindChunk(std::string_view file, std::string_view name) {
  constexpr size_t kFileHeader = 12, kChunkHeader = 8;
  if (file.size() < kFileHeader || !file.starts_with("RIFF") || file.substr(8, 4) != "WAVE")
    return InvalidArgument("the audio is no WAV file: it starts with ",
                           Quoted(file.substr(0, kFileHeader)));
  for (size_t at = kFileHeader; at + kChunkHeader <= file.size();) {
    const size_t size = NumberAt<uint32_t>(file, at + 4);
    const std::string_view chunk = file.substr(at + kChunkHeader, size);
    // A program that writes to a pipe cannot go back to set the size.
    if (chunk.size() < size && size != UINT32_MAX)
      return InvalidArgument("the WAV file is truncated");
    if (file.substr(at, 4) == name) return chunk;
    at += kChunkHeader + size + size % 2;
  }
  return InvalidArgument("the WAV file has no '", name, "' chunk");
}

// Silence follows the last sample, and the last channel repeats.
Status DecodeWav(const HostCall& call) {
  constexpr uint16_t kPulseCode = 1, kExtensible = 0xFFFE;
  WEIR_ASSIGN_OR_RETURN(const std::string_view format, FindChunk(call.strings(0)[0], "fmt "));
  WEIR_ASSIGN_OR_RETURN(const std::string_view data, FindChunk(call.strings(0)[0], "data"));
  if (format.size() < 16 || NumberAt<uint16_t>(format, 2) == 0)
    return InvalidArgument("the WAV file's format is damaged");
  const auto kind = NumberAt<uint16_t>(
                 format,
                 NumberAt<uint16_t>(format, 0) == kExtensible && format.size() >= 26 ? 24 : 0),
             bits = NumberAt<uint16_t>(format, 14);
  if (kind != kPulseCode || bits != 16)
    return InvalidArgument("the WAV file must have 16-bit integers, but has ", bits,
                           " bits in the format ", kind);
  const int64_t channels = NumberAt<uint16_t>(format, 2),
                samples = std::ssize(data) / (2 * channels);
  const auto& wanted = call.params<WavRequest>();
  const Shape shape = {wanted.samples < 0 ? samples : wanted.samples,
                       wanted.channels < 0 ? channels : wanted.channels};
  WEIR_RETURN_IF_ERROR(call.Make(0, shape));
  for (int64_t i = 0; float& level : call.out<float>(0)) {
    const int64_t sample = i / shape[1], channel = std::min(i % shape[1], channels - 1);
    level =
        sample < samples
            ? static_cast<float>(NumberAt<int16_t>(data, 2 * (sample * channels + channel))) / 32768
            : 0;
    ++i;
  }
  return call.GiveIntegers(1, Ints{NumberAt<uint32_t>(format, 4)});
}

constexpr OpDef kWavOps[] = {
    Measured<InferAudio, DecodeWav>("DecodeWav",
                                    "contents: string -> audio: float32, sample_rate: int32; "
                                    "desired_channels: int = -1, desired_samples: int = -1",
                                    ParseWavRequest),
};

}  // namespace

std::span<const OpDef> WavOps() { return kWavOps; }

}  // namespace weir::host
