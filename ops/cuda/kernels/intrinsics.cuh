// The instructions that CUDA C++ has no built-in for. This is the one kernel source that the host
// emulation replaces, so all inline PTX belongs here.
#ifndef WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_
#define WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_

#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

// The block's shared memory, as large as the launch asked for.
template <typename T>
T* SharedMemory() {
  extern __shared__ float4 shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

// Starts to copy 1 or 4 floats from global to shared memory. Unless `valid`, it writes zeros and
// does not read `from`.
template <int kCount>
void CopyAsync(float* to, const float* from, bool valid) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  const int bytes = valid ? 4 * kCount : 0;
  if constexpr (kCount == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from),
                 "r"(bytes));
  }
}

// Closes a group of this thread's copies.
inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest `kPending`.
template <int kPending>
void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Adds a 16x16 by 16x8 product to `sums` on the tensor cores. The whole warp takes part. Lane
// 4 * g + t gives terms [4 * t, 4 * t + 4) of rows g (`top`) and g + 8 (`bottom`) and of column g,
// and holds the sums of those two rows in columns 2 * t and 2 * t + 1.
template <Math kMath>
void MultiplyOnTensorCores(Float4& sums, Float4 top, Float4 bottom, Float4 column) {
  // The operand for half `i` of a lane's terms, or for term `i`.
  const auto operand = [](Float4 terms, int i) {
    unsigned bits;
    if constexpr (kMath == Math::kBFloat16) {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(terms[2 * i + 1]), "f"(terms[2 * i]));
    } else {
#if __CUDA_ARCH__ >= 900
      asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(terms[i]));
#else
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(terms[i]));
#endif
    }
    return bits;
  };
#define WEIR_MMA(shape_and_types, i)                                             \
  asm("mma.sync.aligned." shape_and_types                                        \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9},"                              \
      "{%0,%1,%2,%3};"                                                           \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])               \
      : "r"(operand(top, i)), "r"(operand(bottom, i)), "r"(operand(top, i + 1)), \
        "r"(operand(bottom, i + 1)), "r"(operand(column, i)), "r"(operand(column, i + 1)))
  if constexpr (kMath == Math::kBFloat16) {
    WEIR_MMA("m16n8k16.row.col.f32.bf16.bf16", 0);
  } else {
    WEIR_MMA("m16n8k8.row.col.f32.tf32.tf32", 0);
    WEIR_MMA("m16n8k8.row.col.f32.tf32.tf32", 2);
  }
#undef WEIR_MMA
}

// The bits of a float16, to and from a float. Narrowing rounds to the nearest, and to even.
inline float WidenFloat16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
inline unsigned short NarrowToFloat16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
inline unsigned short NarrowToBFloat16(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// From Hopper on, a kernel starts while the one before it drains. Every kernel must call this
// before it touches global memory, and none may declare a pointer __restrict__, which would let the
// compiler move a load above the call.
inline void AwaitPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel take its place on the multiprocessors. The end of a block implies it.
inline void AdmitNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_
