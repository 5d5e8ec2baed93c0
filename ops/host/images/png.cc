#include <png.h>

#include <csetjmp>
#include <cstring>
#include <string>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/host/images/codecs.h"

namespace weir::host {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : unread_(bytes) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Result<Tensor> Read(const DecodeOptions& options) {
    if (info_ == nullptr) return OutOfMemory();
    WEIR_RETURN_IF_ERROR(Guarded([&] { ReadHeader(options); }));
    const Shape shape = {png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                         png_get_channels(png_, info_)};
    const DType dtype = options.sixteen_bits ? kUInt16 : kUInt8;
    WEIR_RETURN_IF_ERROR(CheckTensor(dtype, shape));
    WEIR_ASSIGN_OR_RETURN(Tensor image, Allocate(HostMemory(), dtype, shape));
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    if (row_bytes * shape[0] != image.num_bytes())
      return Internal("libpng gives rows of ", row_bytes, " bytes for ", dtype, shape);
    WEIR_RETURN_IF_ERROR(Guarded([&] {
      for (int64_t row = 0; row < passes_ * shape[0]; ++row)
        png_read_row(png_,
                     static_cast<png_bytep>(image.mutable_data()) + row % shape[0] * row_bytes,
                     nullptr);
    }));
    return image;
  }

 private:
  // libpng reports an error by a long jump, so `work` must hold nothing that has a destructor.
  Status Guarded(const auto& work) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      return InvalidArgument("the PNG is damaged: ",
                             error_);  // NOLINT(modernize-avoid-setjmp-longjmp)
    work();
    return {};
  }

  static void Fail(png_structp png, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  static void Supply(png_structp png, png_bytep to, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is truncated");
    std::memcpy(to, unread.data(), count);
    unread.remove_prefix(count);
  }

  void ReadHeader(const DecodeOptions& options) {
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    const int type = png_get_color_type(png_, info_);
    const bool has_key = png_get_valid(png_, info_, PNG_INFO_tRNS) != 0,
               has_colour = (type & PNG_COLOR_MASK_COLOR) != 0;
    const int own = type == PNG_COLOR_TYPE_PALETTE ? 3 + has_key : png_get_channels(png_, info_);
    const int channels = options.channels != 0 ? options.channels : own;
    png_set_expand(png_);
    if (channels % 2 != 0) {
      png_set_strip_alpha(png_);
    } else if (!has_key && (type & PNG_COLOR_MASK_ALPHA) == 0) {
      png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
    }
    if (channels < 3 && has_colour)
      png_set_rgb_to_gray_fixed(png_, PNG_ERROR_ACTION_NONE, 29900, 58700);
    if (channels >= 3 && !has_colour) png_set_gray_to_rgb(png_);
    (options.sixteen_bits ? png_set_expand_16 : png_set_strip_16)(png_);
    png_set_swap(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  std::string_view unread_;
  std::string error_;
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
  int passes_ = 1;
};

}  // namespace

Result<Tensor> DecodePng(std::string_view bytes, const DecodeOptions& options) {
  return PngReader(bytes).Read(options);
}

}  // namespace weir::host
