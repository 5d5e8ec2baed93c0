#ifndef WEIR_CORE_SHAPE_H_
#define WEIR_CORE_SHAPE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace [[gnu::visibility("default")]] weir {

// A size, or a rank, that is not known until the graph runs.
inline constexpr int64_t kAny = -1;

// The sizes of a tensor's axes, outermost first. While a graph is built, any size and even the rank
// may be unknown. A shape of up to six axes allocates nothing.
class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  static Shape UnknownRank();
  static Shape UnknownSizes(int rank);

  bool has_rank() const { return rank_ != kAny; }
  int rank() const { return rank_; }  // kAny if unknown.

  // Every size of a shape with an unknown rank reads as kAny.
  int64_t operator[](int axis) const { return has_rank() ? begin()[axis] : kAny; }
  const int64_t* begin() const { return rank_ > kInline ? spilled_.data() : inline_.data(); }
  const int64_t* end() const { return begin() + std::max(rank_, 0); }
  std::span<const int64_t> sizes() const { return {begin(), end()}; }

  // These two need a known rank.
  void set(int axis, int64_t size) { (rank_ > kInline ? spilled_[axis] : inline_[axis]) = size; }
  void push_back(int64_t size) {
    if (rank_ < kInline) {
      inline_[rank_++] = size;
    } else {
      Spill(size);
    }
  }

  // Whether the rank and all the sizes are known.
  bool known() const {
    return has_rank() && std::all_of(begin(), end(), [](int64_t size) { return size >= 0; });
  }

  // The product of the sizes, or kAny if the shape is not known or the product overflows.
  int64_t num_elements() const;

  // Whether one tensor could have both shapes.
  bool CompatibleWith(const Shape& other) const;

  // "[?,28,28,3]", "[]" for a scalar, and "[...]" for an unknown rank.
  std::string ToString() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return a.rank_ == b.rank_ && std::equal(a.begin(), a.end(), b.begin());
  }

 private:
  static constexpr int kInline = 6;

  void Spill(int64_t size);

  int rank_ = 0;
  std::array<int64_t, kInline> inline_{};
  std::vector<int64_t> spilled_;
};

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

template <typename Sink>
void AbslStringify(Sink& sink, const Shape& shape) {
  sink.Append(shape.ToString());
}

}  // namespace weir

#endif  // WEIR_CORE_SHAPE_H_
