// The instructions that CUDA C++ has no built-in for. This is the one kernel source that the host
// emulation replaces, so all inline PTX belongs here.
#ifndef WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_
#define WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_

namespace weir::cuda {

// The block's shared memory, as large as the launch asked for.
template <typename T>
T* SharedMemory() {
  extern __shared__ float4 shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

// Starts to copy 4 or 16 bytes from global to shared memory. Unless `valid`, it writes zeros and
// does not read `from`.
template <int kBytes>
void CopyAsync(void* to, const void* from, bool valid) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  const int bytes = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {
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

// The whole warp takes part in these three. Below, a lane is 4 * g + t.

// Adds a 16x16 by 16x8 product to `sums`, with the factors rounded to TensorFloat-32. A lane gives
// terms [4 * t, 4 * t + 4) of rows g (`top`) and g + 8 (`bottom`) and of column g, and holds the
// sums of those two rows in columns 2 * t and 2 * t + 1.
inline void MultiplyTensorFloats(float (&sums)[4], const float (&top)[4], const float (&bottom)[4],
                                 const float (&column)[4]) {
  const auto rounded = [](float term) {
    unsigned bits;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(term));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(term));
#endif
    return bits;
  };
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9},"
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(rounded(top[i])), "r"(rounded(bottom[i])), "r"(rounded(top[i + 1])),
          "r"(rounded(bottom[i + 1])), "r"(rounded(column[i])), "r"(rounded(column[i + 1])));
  }
}

// Loads four 8x8 matrices of 16-bit elements from shared memory. Lane 8 * m + r names row r of
// matrix m. Of each matrix a lane gets elements 2 * t and 2 * t + 1 of row g, or of column g.
template <bool kColumns>
void LoadMatrices(unsigned (&pairs)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
#define WEIR_LDMATRIX(transposed)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" transposed ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])              \
               : "r"(address)                                                                \
               : "memory")
  if constexpr (kColumns) {
    WEIR_LDMATRIX(".trans");
  } else {
    WEIR_LDMATRIX("");
  }
#undef WEIR_LDMATRIX
}

// Adds a 16x16 by 16x8 product of 16-bit floats to `sums`, which a lane holds as above. `rows` has
// terms 2 * t and 2 * t + 1 of rows g and g + 8, and then the terms that are 8 further on. `early`
// and `late` have the same terms of column g.
template <bool kBrain>
void MultiplyHalves(float (&sums)[4], const unsigned (&rows)[4], unsigned early, unsigned late) {
#define WEIR_MMA(types)                                            \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types               \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(early), "r"(late))
  if constexpr (kBrain) {
    WEIR_MMA("bf16.bf16");
  } else {
    WEIR_MMA("f16.f16");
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
