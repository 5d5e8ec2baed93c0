#ifndef WEIR_OPS_SELU_H_
#define WEIR_OPS_SELU_H_

namespace weir {

// The constants with which Selu keeps a mean of 0 and a variance of 1.
inline constexpr double kSeluScale = 1.0507009873554804934;
inline constexpr double kSeluScaleTimesAlpha = 1.7580993408473768599;

}  // namespace weir

#endif  // WEIR_OPS_SELU_H_
