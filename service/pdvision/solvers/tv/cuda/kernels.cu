// The primal-dual iteration of Chambolle and Pock, and its certificate. REAL is float or double.
// A plane is (channels, depth, height, width). A state is the planes x, x_bar, and y along each of `axes` axes.

#define GRID int channels, int depth, int height, int width, int axes, const REAL* edges, double w0, double w1, double w2
#define PIXEL(index) Pixel p(index, channels, depth, height, width, axes, edges, w0, w1, w2)
#define TINY ((REAL)1e-30)

// Axes are numbered 0 to 2, and an image has no edges along 0. `edges` is null, or has a weight for each.
struct Pixel {
    int at[3], side[3], stride[3], index, pixels, skipped;
    Index plane;
    REAL weight[3];

    __device__ Pixel(int index, GRID) : index(index), pixels(depth * height * width), skipped(3 - axes) {
        at[0] = index / (height * width), at[1] = index / width % height, at[2] = index % width;
        side[0] = depth, side[1] = height, side[2] = width;
        stride[0] = height * width, stride[1] = width, stride[2] = 1;
        plane = (Index)channels * pixels;
        double uniform[3] = {w0, w1, w2};
#pragma unroll
        for (int a = 0; a < 3; a++)
            weight[a] = !has_next(a) ? 0 : edges ? edges[(Index)(a - skipped) * pixels + index] : (REAL)uniform[a];
    }
    __device__ bool has_next(int a) const { return at[a] + 1 < side[a]; }
    __device__ Index y(int a) const { return (2 + a - skipped) * plane; }

    template <class T> __device__ T divergence(const REAL* state, int value) const {
        T flow = 0;
#pragma unroll
        for (int a = 0; a < 3; a++) {
            if (has_next(a)) flow += state[y(a) + value];
            if (at[a]) flow -= state[y(a) + value - stride[a]];
        }
        return flow;
    }
};

__device__ inline REAL clip(REAL value, REAL limit) { return clamped(value, -limit, limit); }

__device__ inline REAL descended(REAL x, REAL f, REAL flow, REAL step, int l1) {
    if (!l1) return x + step * (f - x + flow);
    REAL away = x + step * flow - f;
    return f + (away - clip(away, step));
}

// From (*space, channels) in any type to a plane, scaled to [-1, 1]. `twin` may be null.
KERNEL stage_image(Index count, const void* image, int type, int channels, double low, double radius, REAL* plane, REAL* twin) {
    if (item() >= count) return;
    int pixels = count / channels, at = item();
    plane[at] = (value_at(image, type, (Index)(at % pixels) * channels + at / pixels) - low) / radius - 1;
    if (twin) twin[at] = plane[at];
}

KERNEL stage_weights(Index count, const void* source, int type, double factor, double negligible, REAL* weights) {
    if (item() >= count) return;
    double weight = factor * value_at(source, type, item());
    weights[item()] = weight >= negligible ? weight : 0;
}

// The way back, into float or, if `wide`, into double.
KERNEL unstage_image(Index count, const REAL* plane, int channels, double low, double radius, double high, int wide, void* image) {
    if (item() >= count) return;
    int at = item();
    double value = clamped(plane[at % channels * (count / channels) + at / channels] * radius + (low + radius), low, high);
    if (wide) ((double*)image)[at] = value;
    else ((float*)image)[at] = value;
}

KERNEL widen(Index count, const float* narrow, REAL* wide) {
    if (item() < count) wide[item()] = narrow[item()];
}

KERNEL start_at_image(Index count, const REAL* f, REAL* state) {
    if (item() < count) state[item()] = state[count + item()] = f[item()];
}

// The sums of the weights and of the steps between neighbours, and the number of edges.
KERNEL statistics(Index count, GRID, const REAL* f, double* sums) {
    double terms[3] = {0, 0, 0};
    for (Index index = item(); index < count; index += (Index)gridDim.x * blockDim.x) {
        PIXEL(index);
#pragma unroll
        for (int a = 0; a < 3; a++) {
            if (!p.has_next(a)) continue;
            terms[0] += p.weight[a], terms[2] += 1;
            for (int value = index; value < p.plane; value += p.pixels) terms[1] += fabs(f[value + p.stride[a]] - f[value]);
        }
    }
    store_block_sums(terms, sums);
}

// The isotropic dual of a pixel lies in an ellipsoid whose radii are the weights; divided by them, in a ball.
KERNEL ascend(Index count, GRID, int isotropic, double sigma, REAL* state) {
    if (item() >= count) return;
    PIXEL(item());
    const REAL* bar = state + p.plane;
    REAL inverse = 1 / max(max(p.weight[0], p.weight[1]), max(p.weight[2], TINY)), length = 0;
    for (int value = p.index; value < p.plane; value += p.pixels)
#pragma unroll
        for (int a = 0; a < 3; a++) {
            if (!p.has_next(a)) continue;
            REAL& y = state[p.y(a) + value];
            REAL weight = p.weight[a], rise = (REAL)sigma * (bar[value + p.stride[a]] - bar[value]);
            if (isotropic) {
                REAL moved = y / max(weight, TINY) + weight * inverse * inverse * rise;
                y = moved * weight, length += moved * moved;
            } else {
                y = clip(y + rise, weight);
            }
        }
    if (length <= 1) return;
    REAL shrink = 1 / sqrt(length);
    for (int value = p.index; value < p.plane; value += p.pixels)
#pragma unroll
        for (int a = 0; a < 3; a++)
            if (p.has_next(a)) state[p.y(a) + value] *= shrink;
}

KERNEL descend(Index count, GRID, int l1, double step, double theta, const REAL* f, REAL* state) {
    if (item() >= count) return;
    PIXEL(item());
    for (int value = p.index; value < p.plane; value += p.pixels) {
        REAL old = state[value], x = descended(old, f[value], p.divergence<REAL>(state, value), (REAL)step, l1);
        state[value] = x, state[p.plane + value] = x + (REAL)theta * (x - old);
    }
}

// As `measure` on the CPU. The l1 dual takes x within [-1, 1], which holds a minimiser: it is then finite for any y.
KERNEL measure(Index count, GRID, int isotropic, int l1, const REAL* image, const REAL* state, double* sums) {
    double terms[3] = {0, 0, 0};
    for (Index index = item(); index < count; index += (Index)gridDim.x * blockDim.x) {
        PIXEL(index);
        double squares = 0;
        for (int value = index; value < p.plane; value += p.pixels) {
            double x = state[value], f = image[value], flow = p.divergence<double>(state, value);
#pragma unroll
            for (int a = 0; a < 3; a++) {
                double cost = p.has_next(a) ? p.weight[a] * (state[value + p.stride[a]] - x) : 0;
                squares += cost * cost, terms[0] += isotropic ? 0 : fabs(cost);
            }
            double within = clamped(flow, -1.0, 1.0);
            terms[0] += l1 ? fabs(x - f) : (x - f) * (x - f) / 2;
            terms[1] -= l1 ? f * within + fabs(flow - within) : flow * (f + flow / 2);
            terms[2] += fabs(flow);
        }
        terms[0] += isotropic ? sqrt(squares) : 0;
    }
    store_block_sums(terms, sums);
}

// A thread for each coarse pixel; GRID is the fine one. The image takes block means, and an odd side repeats its last
// pixel. Of two edges in a row a cut takes the cheaper; edges side by side add up; all are then halved.
KERNEL restrict_problem(Index count, GRID, const REAL* f, REAL* coarse_f, REAL* coarse_edges) {
    if (item() >= count) return;
    int at = item(), rows = (height + 1) / 2, columns = (width + 1) / 2, corners[8];
    for (int c = 0; c < 8; c++) {
        int z = min(at / (rows * columns) * 2 + c / 4, depth - 1), y = min(at / columns % rows * 2 + c / 2 % 2, height - 1);
        corners[c] = (z * height + y) * width + min(at % columns * 2 + c % 2, width - 1);
    }
    Index pixels = depth * height * width;
    for (int channel = 0; channel < channels; channel++) {
        REAL total = 0;
        for (int c = 0; c < 8; c++) total += f[channel * pixels + corners[c]];
        coarse_f[channel * count + at] = total / 8;
    }
    for (int a = 0; edges && a < axes; a++) {
        const REAL* along = edges + a * pixels;
        REAL total = 0;
        for (int c = 0; c < 8; c++) total += min(along[corners[c]], along[corners[c ^ (1 << (axes - 1 - a))]]);
        coarse_edges[a * count + at] = total / 16;
    }
}

// x is repeated. A flow is doubled, and interpolated along its own axis: that keeps its divergence.
KERNEL prolong(Index count, GRID, const REAL* coarse, REAL* state) {
    if (item() >= count) return;
    PIXEL(item());
    int rows = (height + 1) / 2, columns = (width + 1) / 2, stride[3] = {rows * columns, columns, 1};
    int pixels = (depth + 1) / 2 * rows * columns, parent = (p.at[0] / 2 * rows + p.at[1] / 2) * columns + p.at[2] / 2;
    for (int value = p.index; value < p.plane; value += p.pixels, parent += pixels) {
        state[value] = state[p.plane + value] = coarse[parent];
#pragma unroll
        for (int a = 0; a < 3; a++) {
            if (!p.has_next(a)) continue;
            const REAL* flow = coarse + (Index)(2 + a - p.skipped) * channels * pixels + parent;
            state[p.y(a) + value] = clip(*flow + (p.at[a] % 2 ? *flow : p.at[a] ? flow[-stride[a]] : 0), p.weight[a]);
        }
    }
}

// Up to HALO iterations on an image in one launch. A block keeps 64 x 64 pixels of channel blockIdx.z in registers,
// ROWS x 2 a thread, and all but a rim of HALO stay valid. The isotropic norm needs one channel and one weight.
#define ROWS 8
#define HALO 8
template <bool WEIGHTED>
__device__ inline void iterate_tile(GRID, int isotropic, int l1, const float* steps, int iterations, const REAL* image, const REAL* in, REAL* out) {
    __shared__ REAL first_bar[9][64], last_down[9][64];
    int lane = threadIdx.x, band = threadIdx.y, pixels = height * width;
    int left = (int)blockIdx.x * 48 - HALO + 2 * lane, top = (int)blockIdx.y * 48 - HALO + ROWS * band;
    Index plane = (Index)channels * pixels, channel = (Index)blockIdx.z * pixels;
    REAL f[ROWS][2], x[ROWS][2], bar[ROWS][2], down[ROWS][2], across[ROWS][2], most_down[ROWS][2], most_across[ROWS][2];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < 2; c++) {
            bool inside = top + r >= 0 && top + r < height && left + c >= 0 && left + c < width;
            Index pixel = (Index)(top + r) * width + left + c, i = channel + pixel;
            f[r][c] = inside ? image[i] : 0, x[r][c] = inside ? in[i] : 0, bar[r][c] = inside ? in[plane + i] : 0;
            down[r][c] = inside ? in[2 * plane + i] : 0, across[r][c] = inside ? in[3 * plane + i] : 0;
            if (WEIGHTED) most_down[r][c] = inside ? edges[pixel] : 0, most_across[r][c] = inside ? edges[pixels + pixel] : 0;
        }
    for (int c = 0; c < 2 && band == 0; c++) first_bar[8][2 * lane + c] = last_down[0][2 * lane + c] = 0;
    for (int k = 0; k < iterations; k++) {
        REAL sigma = steps[3 * k], step = steps[3 * k + 1], theta = steps[3 * k + 2];
#pragma unroll
        for (int c = 0; c < 2; c++) first_bar[band][2 * lane + c] = bar[0][c];
        __syncthreads();
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            REAL next = __shfl_down_sync(WARP, bar[r][0], 1);
#pragma unroll
            for (int c = 0; c < 2; c++) {
                // Edges that leave the image keep a dual of 0.
                REAL sigma_down = top + r >= 0 && top + r + 1 < height ? sigma : 0;
                REAL sigma_across = left + c >= 0 && left + c + 1 < width ? sigma : 0;
                REAL below = r + 1 < ROWS ? bar[(r + 1) % ROWS][c] : first_bar[band + 1][2 * lane + c];
                REAL u = down[r][c] + sigma_down * (below - bar[r][c]);
                REAL v = across[r][c] + sigma_across * ((c ? next : bar[r][1]) - bar[r][c]);
                if (!WEIGHTED && isotropic) {
                    REAL shrink = min((REAL)1, (REAL)w1 * rsqrtf(u * u + v * v + TINY));
                    down[r][c] = u * shrink, across[r][c] = v * shrink;
                } else {
                    down[r][c] = clip(u, WEIGHTED ? most_down[r][c] : (REAL)w1);
                    across[r][c] = clip(v, WEIGHTED ? most_across[r][c] : (REAL)w2);
                }
            }
        }
#pragma unroll
        for (int c = 0; c < 2; c++) last_down[band + 1][2 * lane + c] = down[ROWS - 1][c];
        __syncthreads();
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            REAL before = __shfl_up_sync(WARP, across[r][1], 1);
#pragma unroll
            for (int c = 0; c < 2; c++) {
                REAL above = r ? down[(r + ROWS - 1) % ROWS][c] : last_down[band][2 * lane + c];
                REAL flow = (across[r][c] - (c ? across[r][0] : before)) + (down[r][c] - above), old = x[r][c];
                x[r][c] = descended(old, f[r][c], flow, step, l1), bar[r][c] = x[r][c] + theta * (x[r][c] - old);
            }
        }
    }
    if (band == 0 || band == 7 || lane < HALO / 2 || lane >= 32 - HALO / 2) return;
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < 2; c++)
            if (top + r < height && left + c < width) {
                Index i = channel + (Index)(top + r) * width + left + c;
                out[i] = x[r][c], out[plane + i] = bar[r][c], out[2 * plane + i] = down[r][c], out[3 * plane + i] = across[r][c];
            }
}

#define TILE GRID, int isotropic, int l1, const float* steps, int iterations, const REAL* image, const REAL* in, REAL* out
#define PASSED channels, depth, height, width, axes, edges, w0, w1, w2, isotropic, l1, steps, iterations, image, in, out
KERNEL __launch_bounds__(256, 2) iterate_uniform(TILE) { iterate_tile<false>(PASSED); }
KERNEL __launch_bounds__(256, 1) iterate_weighted(TILE) { iterate_tile<true>(PASSED); }
