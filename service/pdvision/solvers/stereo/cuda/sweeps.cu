// Costs and sweeps, as costs.py and sweeps.py compute them. A volume is (height, width, 32 * PER labels), and each
// lane of a warp holds PER labels of a pixel. Costs and penalties are whole levels, which floats hold exactly.

#define LABELS (32 * PER)
#define DESCRIPTOR 16
#define FAR 1e30f
#define LARGEST 65535.f  // At which the CPU's sums stop.

// From the network's padded planes to unit vectors, (height, width, DESCRIPTOR).
KERNEL normalise(Index count, const float* planes, int rows, int columns, int width, float faintness, float* out) {
    if (item() >= count) return;
    Index at = item() / width * columns + item() % width;
    float values[DESCRIPTOR], length = faintness;
#pragma unroll
    for (int c = 0; c < DESCRIPTOR; c++) values[c] = planes[(Index)c * rows * columns + at], length += values[c] * values[c];
#pragma unroll
    for (int c = 0; c < DESCRIPTOR; c++) out[item() * DESCRIPTOR + c] = values[c] / sqrt(length);
}

KERNEL correlate(Index count, const float4* own, const float4* other, int width, int first, int labels, int direction,
                 float levels, float outside, float* costs) {
    if (item() >= count) return;
    int pixel = item() / LABELS, label = item() % LABELS, x = pixel % width, match = x - direction * (first + label);
    float cosine = outside;
    if (match >= 0 && match < width) {
        cosine = 0;
#pragma unroll
        for (int c = 0; c < DESCRIPTOR / 4; c++) {
            float4 a = own[(Index)pixel * (DESCRIPTOR / 4) + c], b = other[(Index)(pixel - x + match) * (DESCRIPTOR / 4) + c];
            cosine += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
        }
    }
    costs[item()] = label < labels ? floorf(levels * (1 - cosine) + 0.5f) : FAR;
}

template <class T> __device__ inline T least_in_warp(T value) {
#pragma unroll
    for (int by = 16; by; by /= 2) value = min(value, __shfl_xor_sync(WARP, value, by));
    return value;
}

__device__ inline float least_of(const float (&values)[PER]) {
    float least = FAR;
#pragma unroll
    for (int k = 0; k < PER; k++) least = min(least, values[k]);
    return least_in_warp(least);
}

__device__ inline float penalty(float factor, float weight, float largest) {
    return floorf(min(factor * weight + 0.5f, largest));
}

// Turns a pixel's beliefs into its min-sum message to the next.
__device__ inline void send(float (&values)[PER], float step, float jump) {
    float least = least_of(values);
    float before = __shfl_up_sync(WARP, values[PER - 1], 1), after = __shfl_down_sync(WARP, values[0], 1);
    before = threadIdx.x == 0 ? FAR : before, after = threadIdx.x == 31 ? FAR : after;
#pragma unroll
    for (int k = 0; k < PER; k++) {
        float own = values[k], beside = min(before, k + 1 < PER ? values[(k + 1) % PER] : after);
        values[k] = min(min(own, beside + step) - least, jump), before = own;
    }
}

// A warp for each row, or if `columns` for each column. The costs become the chain's min-marginals less their least.
// `weights` has rows of `pitch`. `step` and `jump` are factors on them.
KERNEL sweep(float* __restrict__ costs, float* __restrict__ ahead, const float* __restrict__ weights, int pitch, int height,
             int width, int columns, float step, float jump, float largest_penalty) {
    int length = columns ? height : width, weight_stride = columns ? pitch : 1;
    Index stride = (Index)(columns ? width : 1) * LABELS;
    Index at = (Index)blockIdx.x * (columns ? 1 : width) * LABELS + threadIdx.x * PER;
    weights += (Index)blockIdx.x * (columns ? 1 : pitch);
    float message[PER] = {}, cost[PER], marginal[PER];
#pragma unroll
    for (int k = 0; k < PER; k++) cost[k] = costs[at + k];
    for (int place = 0; place + 1 < length; place++, at += stride) {
        float weight = weights[(Index)place * weight_stride];
        // The next pixel's costs load while this one's message is made.
#pragma unroll
        for (int k = 0; k < PER; k++) ahead[at + k] = message[k] += cost[k], cost[k] = costs[at + stride + k];
        send(message, penalty(step, weight, largest_penalty), penalty(jump, weight, largest_penalty));
    }
#pragma unroll
    for (int k = 0; k < PER; k++) marginal[k] = message[k] + cost[k], message[k] = 0;
    for (int place = length - 1; place >= 0; place--, at -= stride) {
        float weight = place ? weights[(Index)(place - 1) * weight_stride] : 0, next[PER];
#pragma unroll
        for (int k = 0; k < PER; k++) {
            marginal[k] += message[k], message[k] += cost[k];
            cost[k] = place ? costs[at - stride + k] : 0, next[k] = place ? ahead[at - stride + k] : 0;
        }
        float least = least_of(marginal);
#pragma unroll
        for (int k = 0; k < PER; k++) {
            costs[at + k] = marginal[k] > FAR / 2 ? FAR : min(marginal[k], LARGEST) - least;
            marginal[k] = next[k];
        }
        send(message, penalty(step, weight, largest_penalty), penalty(jump, weight, largest_penalty));
    }
}

// A warp for each pixel: its disparity with a fraction, and its log odds against the best label over 2.5 away.
KERNEL decide(const float* beliefs, int pixels, int first, float sharpness, float* disparity, float* margin) {
    int pixel = min((int)(blockIdx.x * blockDim.y + threadIdx.y), pixels - 1), best = LABELS - 1;
    const float* belief = beliefs + (Index)pixel * LABELS;
    for (int label = threadIdx.x; label < LABELS; label += 32) best = belief[label] == 0 ? min(best, label) : best;
    best = least_in_warp(best);
    float rival = FAR;
    for (int label = threadIdx.x; label < LABELS; label += 32) rival = abs(label - best) > 2 ? min(rival, belief[label]) : rival;
    rival = least_in_warp(rival);
    if (threadIdx.x || blockIdx.x * blockDim.y + threadIdx.y >= pixels) return;
    float lower = best ? expf(-sharpness * belief[best - 1]) : 0;
    float higher = best + 1 < LABELS ? expf(-sharpness * belief[best + 1]) : 0;
    disparity[pixel] = best + (higher - lower) / (1 + lower + higher) + first, margin[pixel] = sharpness * rival;
}
