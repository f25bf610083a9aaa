// Goes before every kernel. Each takes its element count first and loops over the grid's stride,
// so with a grid of one thread it is a plain C function, which the tests run on the host.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
#define FOR_EACH(i, count)                                                \
  for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
       i += (i64)gridDim.x * blockDim.x)

// bf16 is the top half of a float.
__device__ inline float load(const void* data, i64 i, i64 is_bf16) {
  if (!is_bf16) return ((const float*)data)[i];
  return __uint_as_float((unsigned)((const unsigned short*)data)[i] << 16);
}
