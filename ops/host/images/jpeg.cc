#include <turbojpeg.h>

#include <memory>

#include "absl/strings/match.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/host/host_call.h"
#include "weir/ops/host/images/codecs.h"

namespace weir::host {
namespace {

// Each scan of a progressive file is a pass over the image, and may take only a few bytes.
constexpr int kMostScans = 500;

// Adobe's files have the inks inverted.
Result<Tensor> InksToRgb(const Tensor& inks) {
  WEIR_ASSIGN_OR_RETURN(Tensor image,
                        Allocate(HostMemory(), kUInt8, {inks.shape()[0], inks.shape()[1], 3}));
  const std::span from = ElementsOf<uint8_t>(inks);
  for (size_t i = 0; uint8_t& to : ElementsToWrite<uint8_t>(image)) {
    to = from[i / 3 * 4 + i % 3] * from[i / 3 * 4 + 3] / 255;
    ++i;
  }
  return image;
}

}  // namespace

Result<Tensor> DecodeJpeg(std::string_view bytes, const DecodeOptions& options) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> decoder(tj3Init(TJINIT_DECOMPRESS),
                                                             tj3Destroy);
  void* const handle = decoder.get();
  if (handle == nullptr) return OutOfMemory();
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  const auto damaged = [&] {
    return InvalidArgument("the JPEG is damaged: ", tj3GetErrorStr(handle));
  };
  const auto only_warns = [&] { return tj3GetErrorCode(handle) == TJERR_WARNING; };
  if (tj3DecompressHeader(handle, data, bytes.size()) != 0 && !only_warns()) return damaged();
  const int width = tj3Get(handle, TJPARAM_JPEGWIDTH), height = tj3Get(handle, TJPARAM_JPEGHEIGHT),
            space = tj3Get(handle, TJPARAM_COLORSPACE);
  if (width <= 0 || height <= 0) return InvalidArgument("the JPEG is damaged: it has no image");
  const bool has_inks = space == TJCS_CMYK || space == TJCS_YCCK;
  const int channels = options.channels != 0 ? options.channels : space == TJCS_GRAY ? 1 : 3;
  if (channels != 3 && (channels != 1 || has_inks))
    return InvalidArgument("this JPEG cannot give ", Counted(channels, "channel"));

  const tjscalingfactor scale = {1, options.shrink};
  const Shape shape = {TJSCALED(height, scale), TJSCALED(width, scale), has_inks ? 4 : channels};
  WEIR_RETURN_IF_ERROR(CheckTensor(kUInt8, shape));
  // A file of several scans keeps 2 bytes for each sample of up to 4 channels.
  WEIR_ASSIGN_OR_RETURN(
      const Charge coefficients,
      Charge::For(tj3Get(handle, TJPARAM_PROGRESSIVE) == 1 ? size_t{8} * width * height : 0));
  WEIR_ASSIGN_OR_RETURN(Tensor image, Allocate(HostMemory(), kUInt8, shape));
  tj3SetScalingFactor(handle, scale);
  tj3Set(handle, TJPARAM_FASTUPSAMPLE, !options.smooth_chroma);
  tj3Set(handle, TJPARAM_FASTDCT, !options.accurate);
  tj3Set(handle, TJPARAM_SCANLIMIT, kMostScans);
  const auto decode = [&](bool strictly) {
    tj3Set(handle, TJPARAM_STOPONWARNING, strictly);
    return tj3Decompress8(handle, data, bytes.size(), ElementsToWrite<uint8_t>(image).data(), 0,
                          has_inks        ? TJPF_CMYK
                          : channels == 1 ? TJPF_GRAY
                                          : TJPF_RGB) == 0;
  };
  if (!decode(/*strictly=*/true)) {
    // Cameras write stray bytes that do no harm. A file that is cut short would come out grey.
    const bool is_cut = absl::StrContains(tj3GetErrorStr(handle), "Premature end of JPEG");
    if (is_cut && !options.allows_truncation) return InvalidArgument("the JPEG is truncated");
    if (!only_warns() || (!decode(/*strictly=*/false) && !only_warns())) return damaged();
  }
  return has_inks ? InksToRgb(image) : image;
}

}  // namespace weir::host
