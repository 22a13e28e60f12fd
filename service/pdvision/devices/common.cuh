// What every .cu file starts with.

#define KERNEL extern "C" __global__ void
#define WARP 0xffffffffu
typedef long long Index;

// This thread's item in a launch by `for_each`.
__device__ inline Index item() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

template <class T> __device__ inline T clamped(T value, T low, T high) { return min(max(value, low), high); }

// An element of an array from `upload_source`.
__device__ inline double value_at(const void* values, int type, Index at) {
    switch (type) {
        case 0: return ((const unsigned char*)values)[at];
        case 1: return ((const unsigned short*)values)[at];
        case 2: return ((const short*)values)[at];
        case 3: return ((const float*)values)[at];
        default: return ((const double*)values)[at];
    }
}

// Every thread of a block of 256 calls this. Row blockIdx.x of `sums` gets the block's N totals.
// The host adds the rows: atomics would make the order, and so the result, vary from run to run.
template <int N> __device__ inline void store_block_sums(double (&terms)[N], double* sums) {
    __shared__ double of_warp[N][8];
    for (int n = 0; n < N; n++) {
        for (int by = 16; by; by /= 2) terms[n] += __shfl_xor_sync(WARP, terms[n], by);
        if (threadIdx.x % 32 == 0) of_warp[n][threadIdx.x / 32] = terms[n];
    }
    __syncthreads();
    if (threadIdx.x >= N) return;
    double total = 0;
    for (int warp = 0; warp < 8; warp++) total += of_warp[threadIdx.x][warp];
    sums[blockIdx.x * N + threadIdx.x] = total;
}
