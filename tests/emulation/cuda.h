// Runs CUDA kernels on a CPU. Each thread of a block is a fibre, and a barrier or a shuffle passes to the next one.
// So all live threads of a block must reach the same barriers and shuffles. Blocks run one after another.
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <type_traits>
#include <ucontext.h>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
using std::abs, std::fabs, std::floor, std::sqrt;

struct Dim { int x, y, z; };
struct float4 { float x, y, z, w; };
static Dim threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {
const int MOST = 1024, STACK = 1 << 16;
static void *scheduler[5], *paused[MOST][5];  // Jumps, since swapcontext makes a system call.
static std::function<void()> body;
static int current, started;
static bool finished[MOST], synchronises, direct;
static double mailbox[2][MOST];
static bool parity[MOST];

static void __attribute__((noinline)) jump(void** to) { __builtin_longjmp(to, 1); }

static void __attribute__((noinline)) pass(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }

static void yield() { pass(paused[current], scheduler); }

static void serve() {
    for (;; finished[current] = true) yield(), body();
}

static void start(int count) {
    for (; started < count; started++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {malloc(STACK), 0, STACK};
        makecontext(&context, serve, 0);
        current = started;
        if (!__builtin_setjmp(scheduler)) setcontext(&context);
    }
}

static void select(int thread) { current = thread, threadIdx = {thread % blockDim.x, thread / blockDim.x, 0}; }

// If the first thread meets no barrier, the others need no fibres.
static void run_block(int threads) {
    synchronises = direct = false;
    for (int thread = 0; thread < threads; thread++) finished[thread] = parity[thread] = false;
    for (bool live = true; live;) {
        live = false;
        for (int thread = 0; thread < threads; thread++) {
            if (finished[thread]) continue;
            select(thread);
            if (direct) body(), finished[thread] = true;
            else pass(scheduler, paused[thread]), live = true, direct = !synchronises;
        }
    }
}
}  // namespace fibres

static void __syncthreads() {
    if (fibres::direct) abort();
    fibres::synchronises = true;
    fibres::yield();
}

template <class T> T from_lane(T value, int lane) {
    double* mailbox = fibres::mailbox[fibres::parity[fibres::current] ^= true];  // A lane may be one shuffle ahead.
    mailbox[fibres::current] = value;
    __syncthreads();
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

// Every other launch takes the blocks backwards, which shows a kernel that leans on their order.
template <class... A> void launch(void (*kernel)(A...), Dim* sizes, void** arguments) {
    static bool backwards;
    gridDim = sizes[0], blockDim = sizes[1], backwards = !backwards;
    int threads = blockDim.x * blockDim.y, blocks = gridDim.x * gridDim.y * gridDim.z;
    fibres::start(threads);
    fibres::body = [&] { call(kernel, arguments, std::index_sequence_for<A...>()); };
    for (int turn = 0; turn < blocks; turn++) {
        int block = backwards ? blocks - 1 - turn : turn;
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        fibres::run_block(threads);
    }
}
