// The bytes of four lines of the image are interleaved, so that one instruction takes a whole
// column of a small window.

#include "weir/ops/cpu/quantized/integer_depthwise.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/quantized/integer_weights.h"
#include "weir/ops/fused/quantized.h"

namespace weir::cpu {
namespace {

class IntegerDepthwise final : public Kernel {
 public:
  IntegerDepthwise(const WindowGeometry& geometry, Rescaling rescaling,
                   const CentredWeights& weights, ThreadPool& pool)
      : height_(geometry.height),
        width_(geometry.width),
        channels_(geometry.in_channels),
        padded_channels_(RoundedUp(channels_, loops_.lanes)),
        rescaling_(std::move(rescaling)),
        pool_(pool),
        split_(SplitByBytes(pool, geometry.batch * height_.output, 8 * width_.output * channels_)) {
    constexpr int64_t kMostWords = 4096;  // They stay in L1, beside their sums.
    const int64_t most =
        std::max<int64_t>(kMostWords / (width_.stride * channels_), kDepthwisePixels);
    parts_ = Cut::AtMost(most, width_.output, kDepthwisePixels);
    const int64_t pixels = RoundedUp(parts_.longest(), kDepthwisePixels);
    line_words_ = RoundedUp(CellsUnder(pixels) * channels_ + loops_.lanes, kCacheLine);
    sum_words_ = RoundedUp(pixels * padded_channels_, kCacheLine);
    Pack(weights);
    const int64_t words = sum_words_ + (Ceiling(height_.size, 4) + 1) * line_words_;
    task_bytes_ = rescaling_.affine_bytes() + 4 * words;
    needs_ = {split_.parts() * static_cast<size_t>(task_bytes_),
              {kIntegerWeights, kIntegerWeightZeros},
              rescaling_.overwritten_input(),
              weights_.size()};
  }

  Status Run(const KernelArgs& args) const override {
    const uint8_t zero = *args.input<uint8_t>(kIntegerZero);
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      auto* affine = static_cast<float*>(At(args.scratch, part, task_bytes_));
      auto* sums = static_cast<int32_t*>(At(affine, 1, rescaling_.affine_bytes()));
      auto* blank = reinterpret_cast<uint8_t*>(sums + sum_words_);
      int32_t* words = sums + sum_words_ + line_words_;
      std::memset(blank, zero, line_words_);
      rescaling_.Compose(args, {0, channels_}, affine);
      for (int64_t line = begin; line < end; ++line) {
        for (int64_t i = 0; i < parts_.parts; ++i) {
          const Stretch pixels = parts_[i];
          Interleave(args.input<uint8_t>(kIntegerX), blank, line, pixels, words);
          loops_.depthwise({words, taps_, weights_.data(), pixels.size(), width_.stride * channels_,
                            padded_channels_ / loops_.lanes, zero},
                           sums);
          rescaling_.Store(args, affine, {sums, padded_channels_}, pixels + line * width_.output,
                           {0, channels_});
        }
      }
    });
    return {};
  }

 private:
  int64_t CellsUnder(int64_t pixels) const { return (pixels - 1) * width_.stride + width_.span(); }

  // A tap whose weights do not fit one step comes again.
  void Pack(const CentredWeights& weights) {
    const int64_t step_bytes = 4 * padded_channels_;
    std::vector<int32_t> totals(padded_channels_);
    std::vector<Quad> quads(channels_);
    weights_.resize(step_bytes);
    for (int64_t top = 0; top < height_.size; top += 4) {
      for (int64_t across = 0; across < width_.size; ++across) {
        for (int64_t i = 0; i < std::min<int64_t>(4, height_.size - top); ++i) {
          for (int64_t c = 0; c < channels_; ++c)
            totals[c] += quads[c][i] = weights((top + i) * width_.size + across, c);
        }
        for (bool more = true; std::exchange(more, false);) {
          taps_.push_back(top / 4 * line_words_ + across * width_.dilation * channels_);
          weights_.resize(weights_.size() + step_bytes);
          int8_t* to = &weights_.back() + 1 - step_bytes;
          for (int64_t c = 0; c < channels_; ++c)
            more |= Room().Take(quads[c], loops_.saturates, to + 4 * c);
        }
      }
    }
    std::memcpy(weights_.data(), totals.data(), step_bytes);
  }

  // The words under some `pixels` of a line of the results, which are counted through the batch.
  void Interleave(const uint8_t* images, const uint8_t* blank, int64_t line, Stretch pixels,
                  int32_t* words) const {
    const int64_t left = width_.cell(pixels.begin, 0), cells = CellsUnder(pixels.size());
    const int64_t begin = std::clamp<int64_t>(-left, 0, cells);
    const int64_t end = std::clamp(width_.input - left, begin, cells);
    const int64_t first_line = line / height_.output * height_.input,
                  position = line % height_.output;
    for (int64_t top = 0; top < height_.size; top += 4, words += line_words_) {
      std::array<const uint8_t*, 4> lines{};
      for (int i = 0; i < 4; ++i) {
        const int64_t y = height_.cell(position, top + i);
        const bool inside = top + i < height_.size && 0 <= y && y < height_.input && begin < end;
        lines[i] =
            inside ? images + ((first_line + y) * width_.input + left + begin) * channels_ : blank;
      }
      if (begin > 0) std::memset(words, *blank, 4 * begin * channels_);
      loops_.interleave(lines.data(), (end - begin) * channels_, words + begin * channels_);
      if (end < cells) std::memset(words + end * channels_, *blank, 4 * (cells - end) * channels_);
    }
  }

  const IntegerLoops loops_ = FindIntegerLoops();
  const Sweep height_;
  const Sweep width_;
  const int64_t channels_;
  const int64_t padded_channels_;
  const Rescaling rescaling_;
  ThreadPool& pool_;
  const WorkSplit split_;
  Cut parts_;  // Of a line.
  int64_t line_words_;
  int64_t sum_words_;
  int64_t task_bytes_;
  std::vector<int64_t> taps_;
  std::vector<int8_t> weights_;
};

}  // namespace

Result<std::unique_ptr<Kernel>> PrepareIntegerDepthwise(const Problem& problem,
                                                        const WindowGeometry& geometry,
                                                        const Rescaling& rescaling,
                                                        ThreadPool& pool) {
  WEIR_ASSIGN_OR_RETURN(const auto values, problem.input(kIntegerWeights).constant->Load());
  WEIR_ASSIGN_OR_RETURN(const auto zeros, problem.input(kIntegerWeightZeros).constant->Load());
  return std::make_unique<IntegerDepthwise>(geometry, rescaling, CentredWeights(*values, *zeros),
                                            pool);
}

}  // namespace weir::cpu
