// Runs CUDA kernels on a CPU, in an order as unkind as a GPU's may be.
//
// Each thread of a block is a fibre. Blocks run one after another in a shuffled order. Within a block, the warps take
// turns in a shuffled order, and each runs all the way to its next __syncthreads before another starts. A shuffle
// waits only for the lanes of its own warp. So a kernel that lacks a barrier reads values that are not there yet.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <type_traits>
#include <ucontext.h>
#include <vector>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
using std::abs, std::fabs, std::floor, std::sqrt;

struct Dim { int x, y, z; };
struct float4 { float x, y, z, w; };
static Dim threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {
const int MOST = 1024, LANES = 32, STACK_BYTES = 1 << 16;
enum State { RUNNABLE, AT_BARRIER, FINISHED };

static void *scheduler[5], *paused[MOST][5];  // Jumps, since swapcontext makes a system call.
static std::function<void()> body;
static std::minstd_rand order;
static int current, started;
static State states[MOST];
static double mailboxes[2][MOST];  // Two, since a lane may be one shuffle ahead of another.
static bool next_mailbox[MOST];
static std::set<void*> shared_in_use;

// AddressSanitizer would take a jump between stacks for an error.
#define SWITCHES_STACKS __attribute__((noinline, no_sanitize_address))
static void SWITCHES_STACKS jump(void** to) { __builtin_longjmp(to, 1); }
static void SWITCHES_STACKS pass(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }
static void yield() { pass(paused[current], scheduler); }

static void serve() {
    while (true) {
        yield();
        body();
        states[current] = FINISHED;
    }
}

static void SWITCHES_STACKS start(int count) {
    for (; started < count; started++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
        makecontext(&context, serve, 0);
        current = started;
        if (!__builtin_setjmp(scheduler)) setcontext(&context);
    }
}

static std::vector<int> shuffled(int count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), order);
    return numbers;
}

// Until each of its lanes has finished or waits at a barrier.
static void run_warp(int warp, int threads) {
    int scramble = order() % LANES;
    for (bool ran = true; ran;) {
        ran = false;
        for (int turn = 0; turn < LANES; turn++) {
            current = warp * LANES + (turn ^ scramble);
            if (current >= threads || states[current] != RUNNABLE) continue;
            threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
            pass(scheduler, paused[current]);
            ran = true;
        }
    }
}

static void run_block(int threads) {
    shared_in_use.clear();
    std::fill_n(states, threads, RUNNABLE);
    std::fill_n(next_mailbox, threads, false);
    while (std::count(states, states + threads, RUNNABLE)) {
        for (int warp : shuffled((threads + LANES - 1) / LANES)) run_warp(warp, threads);
        std::replace(states, states + threads, AT_BARRIER, RUNNABLE);
    }
}
}  // namespace fibres

// kernels.py puts a call after each declaration of shared memory, which in a new block holds garbage: NaN, for floats.
template <class... T> void declared_shared(T&... variables) {
    ((fibres::shared_in_use.insert(&variables).second && memset(&variables, 0xff, sizeof variables)), ...);
}

static void __syncthreads() {
    fibres::states[fibres::current] = fibres::AT_BARRIER;
    fibres::yield();
}

template <class T> T from_lane(T value, int lane) {
    double* mailbox = fibres::mailboxes[fibres::next_mailbox[fibres::current] ^= true];
    mailbox[fibres::current] = value;
    fibres::yield();
    return lane >= 0 && lane < 32 ? mailbox[fibres::current / 32 * 32 + lane] : value;
}
template <class T> T __shfl_up_sync(unsigned, T value, int by) { return from_lane(value, fibres::current % 32 - by); }
template <class T> T __shfl_down_sync(unsigned, T value, int by) { return from_lane(value, fibres::current % 32 + by); }
template <class T> T __shfl_xor_sync(unsigned, T value, int by) { return from_lane(value, fibres::current % 32 ^ by); }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
static void atomicAdd(int* to, int value) { *to += value; }
static void atomicMin(int* to, int value) { *to = min(*to, value); }
static int atomicCAS(int* to, int expected, int value) { return *to == expected ? (*to = value, expected) : *to; }
static float rsqrtf(float x) { return 1 / std::sqrt(x); }

// numpy's letter for a parameter's type, after a star for a pointer. A float4 is floats, and void is "v".
template <class T> std::string letter() {
    using U = std::remove_cv_t<std::remove_pointer_t<T>>;
    char kind = std::is_same_v<U, int> ? 'i' : std::is_same_v<U, long long> ? 'l' : std::is_same_v<U, double> ? 'd'
              : std::is_same_v<U, bool> ? '?' : std::is_same_v<U, unsigned char> ? 'B' : std::is_void_v<U> ? 'v' : 'f';
    return std::string(std::is_pointer_v<T> ? "*" : "") + kind + " ";
}
template <class... A> std::string signature(void (*)(A...)) { return (letter<A>() + ...); }

template <class... A, size_t... I> void call(void (*kernel)(A...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}

// While it lives, denormal numbers count as zero, as under CuPy's -ftz=true. Other processors than x86 keep them.
struct FlushingDenormals {
#ifdef __SSE__
    static const unsigned RESULTS = 0x8000, OPERANDS = 0x40;
    unsigned before = _mm_getcsr();
    FlushingDenormals() { _mm_setcsr(before | RESULTS | OPERANDS); }
    ~FlushingDenormals() { _mm_setcsr(before); }
#endif
};

template <class... A> void launch(void (*kernel)(A...), Dim* sizes, void** arguments, int seed) {
    gridDim = sizes[0], blockDim = sizes[1];
    int threads = blockDim.x * blockDim.y * blockDim.z;
    fibres::start(threads);
    fibres::order.seed(seed);
    fibres::body = [&] { call(kernel, arguments, std::index_sequence_for<A...>()); };
    FlushingDenormals flushing;
    for (int block : fibres::shuffled(gridDim.x * gridDim.y * gridDim.z)) {
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        fibres::run_block(threads);
    }
}
