// As in TensorFlow, each of these ops takes any of the formats.

#include <algorithm>
#include <bit>
#include <limits>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/codecs.h"
#include "weir/ops/host/images/families.h"

namespace weir::host {
namespace {

struct Decoding {
  DecodeOptions options;
  DType dtype;
};

Params ParseDecoding(AttrReader& attrs) {
  const DType dtype = ParseDType(attrs, "dtype", {kUInt8, kUInt16, kFloat32}, kUInt8);
  DecodeOptions options = {static_cast<int>(ParseAtLeast(attrs, "channels", 0)), dtype != kUInt8};
  if (options.channels > 4) attrs.Fail("channels", "must be at most 4");
  if (attrs.op() == "DecodeJpeg") {
    options.shrink = static_cast<int>(ParseAtLeast(attrs, "ratio", 1));
    if (options.shrink > 8 || !std::has_single_bit<unsigned>(options.shrink))
      attrs.Fail("ratio", "must be 1, 2, 4 or 8");
    options.smooth_chroma = attrs.Get<bool>("fancy_upscaling");
    options.accurate =
        ParseChoice(attrs, "dct_method", {"", "INTEGER_FAST", "INTEGER_ACCURATE"}) == 2;
    options.allows_truncation = attrs.Get<bool>("try_recover_truncated");
  }
  return Params::Of(Decoding{options, dtype});
}

Status InferDecoded(Inference& node) {
  const auto& [options, dtype] = node.params<Decoding>();
  node.AddOutput(dtype, {kAny, kAny, options.channels == 0 ? kAny : options.channels});
  return ExpectScalars(node, {0});
}

Result<Tensor> DecodeAnyImage(std::string_view bytes, const DecodeOptions& options) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return DecodeJpeg(bytes, options);
  if (bytes.starts_with("\x89PNG")) return DecodePng(bytes, options);
  constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
      {"GIF8", "GIF"},        {"BM", "BMP"}, {"RIFF", "WebP"}, {"II*", "TIFF"},
      {{"MM\0*", 4}, "TIFF"}, {"P5", "PNM"}, {"P6", "PNM"},    {{"\0\0\0\fjP", 6}, "JPEG 2000"}};
  for (const auto& [start, format] : kOthers) {
    if (bytes.starts_with(start))
      return Unimplemented("decoding ", format, " is not implemented. Send a JPEG or a PNG.");
  }
  return InvalidArgument("the image is neither a JPEG nor a PNG: it starts with ",
                         Quoted(bytes.substr(0, 16)));
}

Status DecodeImage(const HostCall& call) {
  const auto& [options, dtype] = call.params<Decoding>();
  WEIR_ASSIGN_OR_RETURN(const Tensor image, DecodeAnyImage(call.strings(0)[0], options));
  if (image.dtype() == dtype) {
    call.output(0) = image;
    return {};
  }
  WEIR_RETURN_IF_ERROR(call.Make(0, image.shape()));
  if (dtype == kUInt16) {
    std::ranges::transform(ElementsOf<uint8_t>(image), call.out<uint16_t>(0).begin(),
                           [](uint8_t level) { return level << 8; });
    return {};
  }
  return VisitDType<DTypeSet{kUInt8, kUInt16}>(
      image.dtype(), [&]<typename T>(std::type_identity<T>) {
        std::ranges::transform(ElementsOf<T>(image), call.out<float>(0).begin(), [](T level) {
          return level * (1.0F / std::numeric_limits<T>::max());
        });
      });
}

// ONNX has the file as a vector of bytes.
Status InferRgb(Inference& node) {
  node.AddOutput(kUInt8, {kAny, kAny, 3});
  return Expect(node, 0, "the file", {kAny}).status();
}

Status DecodeRgb(const HostCall& call) {
  const std::span bytes = call.in<char>(0);
  WEIR_ASSIGN_OR_RETURN(call.output(0), DecodeAnyImage({bytes.data(), bytes.size()},
                                                       {.channels = 3, .accurate = true}));
  return {};
}

constexpr OpDef kDecodingOps[] = {
    Measured<InferRgb, DecodeRgb>("WeirDecodeImage", "file: uint8 -> image: uint8"),
    Measured<InferDecoded, DecodeImage>("DecodeImage",
                                        "contents: string -> image: dtype; channels: int = 0, "
                                        "dtype: type = uint8, expand_animations: bool = true",
                                        ParseDecoding),
    Measured<InferDecoded, DecodeImage>(
        "DecodeJpeg",
        "contents: string -> image: uint8; channels: int = 0, ratio: int = 1, fancy_upscaling: "
        "bool = true, try_recover_truncated: bool = false, acceptable_fraction: float = 1, "
        "dct_method: string = ''",
        ParseDecoding),
    Measured<InferDecoded, DecodeImage>(
        "DecodePng", "contents: string -> image: dtype; channels: int = 0, dtype: type = uint8",
        ParseDecoding),
};

}  // namespace

std::span<const OpDef> DecodingOps() { return kDecodingOps; }

}  // namespace weir::host
