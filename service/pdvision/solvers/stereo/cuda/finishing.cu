// From the two views' disparities to a dense one with its confidence, as finishing.py computes it. A thread a pixel.

#define PIXEL                    \
    if (item() >= count) return; \
    [[maybe_unused]] int at = item(), x = at % width, y = at / width, height = count / width

// `seen` starts at 0. Each pixel also starts as a surface of its own.
KERNEL cross_check(Index count, int width, const float* left, const float* right, float agreement, bool* confirmed, bool* seen, int* parent) {
    PIXEL;
    int match = floor(x - (double)left[at] + 0.5), landing = floor(x + (double)right[at] + 0.5);
    confirmed[at] = match >= 0 && match < width && fabs(left[at] - right[at - x + match]) <= agreement;
    for (int beside = max(landing - 1, 0); beside < min(landing + 2, width); beside++) seen[at - x + beside] = true;
    parent[at] = at;
}

// Parents only ever fall, and stay within their set, so a value that another thread has just replaced is still right.
__device__ inline int root(int* parent, int member) {
    volatile int* shared = parent;
    for (int above = shared[member]; above != member; above = shared[member]) {
        atomicMin(parent + member, shared[above]);
        member = above;
    }
    return member;
}

__device__ inline void join(int* parent, int a, int b) {
    while ((a = root(parent, a)) != (b = root(parent, b))) {
        int high = max(a, b), low = min(a, b);
        if (atomicCAS(parent + high, high, low) == high) return;
    }
}

KERNEL join_surfaces(Index count, int width, const float* disparity, const bool* confirmed, int* parent) {
    PIXEL;
    if (!confirmed[at]) return;
    if (x && confirmed[at - 1] && fabs(disparity[at] - disparity[at - 1]) <= 1) join(parent, at, at - 1);
    if (y && confirmed[at - width] && fabs(disparity[at] - disparity[at - width]) <= 1) join(parent, at, at - width);
}

// `sizes` starts at 0. Counting stops at `least`, or all of a large surface would queue for one counter.
KERNEL count_surfaces(Index count, int* parent, int least, int* sizes) {
    if (item() >= count) return;
    int* size = sizes + root(parent, item());
    if (*(volatile int*)size < least) atomicAdd(size, 1);
}

KERNEL drop_speckles(Index count, int* parent, int least, const int* sizes, bool* confirmed) {
    if (item() < count && sizes[root(parent, item())] < least) confirmed[item()] = false;
}

// A hidden pixel belongs to the further surface beside it. A mismatched one takes the median of those around.
KERNEL fill(Index count, int width, const float* disparity, const bool* confirmed, const bool* seen, float* filled) {
    PIXEL;
    filled[at] = disparity[at];
    if (confirmed[at]) return;
    int left = x, right = x, up = y, down = y;
    while (left >= 0 && !confirmed[at - x + left]) left--;
    while (right < width && !confirmed[at - x + right]) right++;
    if (left < 0 && right == width) return;
    float before = disparity[at - x + (left < 0 ? right : left)], after = disparity[at - x + (right < width ? right : left)];
    filled[at] = min(before, after);
    if (!seen[at]) return;
    while (up > 0 && !confirmed[up * width + x]) up--;
    while (down + 1 < height && !confirmed[down * width + x]) down++;
    float above = disparity[up * width + x], below = disparity[down * width + x];
    float low = max(min(before, after), min(above, below)), high = min(max(before, after), max(above, below));
    filled[at] = clamped(disparity[at], min(low, high), max(low, high));
}

// The border is repeated.
__device__ inline float value(const float* map, int height, int width, int y, int x) {
    return map[clamped(y, 0, height - 1) * width + clamped(x, 0, width - 1)];
}

// Of five along a row or, if `columns`, along a column.
KERNEL median(Index count, int width, const float* in, int columns, float* out) {
    PIXEL;
    float v[5];
#pragma unroll
    for (int k = 0; k < 5; k++) v[k] = value(in, height, width, y + columns * (k - 2), x + !columns * (k - 2));
    float low = max(min(v[0], v[1]), min(v[2], v[3])), high = min(max(v[0], v[1]), max(v[2], v[3]));
    out[at] = clamped(v[4], min(low, high), max(low, high));
}

// The mean of the pairs of opposite neighbours that lie on one plane with the pixel, and the cues for its confidence.
KERNEL level(Index count, int width, const float* in, int spacing, float most, const bool* confirmed, const float* margin,
             float of_confirmed, float of_support, float of_margin, float largest_margin, float* levelled,
             float* support, float* cues) {
    PIXEL;
    float middle = in[at], total = middle, used = 1;
    for (int k = 13; k < 25; k++) {
        int down = spacing * (k / 5 - 2), across = spacing * (k % 5 - 2);
        float one = value(in, height, width, y - down, x - across), other = value(in, height, width, y + down, x + across);
        if (max(fabs(one + other - 2 * middle), fabs(one - other) * (1.f / 3)) < most) total += one + other, used += 2;
    }
    levelled[at] = total / used, support[at] = used / 25;
    cues[at] = of_confirmed * confirmed[at] + of_support * used / 25 + of_margin * log1pf(min(margin[at], largest_margin));
}

KERNEL row_sums(Index count, int width, const float* cues, int side, float* sums) {
    PIXEL;
    float total = 0;
    for (int k = -side; k < side; k++) total += value(cues, height, width, y, x + k);
    sums[at] = total;
}

KERNEL judge(Index count, int width, const float* cues, const float* sums, int side, float even, float* confidence) {
    PIXEL;
    float total = 0;
    for (int k = -side; k < side; k++) total += value(sums, height, width, y + k, x);
    confidence[at] = 1 / (1 + expf(even - total / (4 * side * side) - cues[at] / 3));
}

// In the order of CUES in cues.py. A thread a pixel of the padded array, which repeats the border.
KERNEL gather_cues(Index count, int padded_width, int height, int width, const float* view, const float* weights, int rows, int pitch,
                   const float* left, const float* margin, const float* right, const float* own, const float* other,
                   const float* filled, const float* support, const bool* confirmed, const bool* seen, float* cues) {
    if (item() >= count) return;
    int y = min((int)(item() / padded_width), height - 1), x = min((int)(item() % padded_width), width - 1);
    int row = y * width, at = row + x, before = x, after = x;
    while (before >= 0 && !confirmed[row + before]) before--;
    while (after < width && !confirmed[row + after]) after++;
    int match = row + clamped((int)floor(x - (double)filled[at] + 0.5), 0, width - 1);
    float cosine = 0;
    for (int k = 0; k < 16; k++) cosine += own[16 * (Index)at + k] * other[16 * (Index)match + k];
    Index plane = (Index)rows * pitch, place = (Index)y * pitch + x;
    float values[] = {view[place], view[plane + place], view[2 * plane + place], margin[at], (float)confirmed[at], (float)seen[at],
                      support[at], cosine, weights[place], weights[plane + place], filled[at], left[at],
                      filled[row + (before < 0 ? x : before)], filled[row + (after < width ? after : x)], right[match]};
#pragma unroll
    for (int k = 0; k < 15; k++) cues[k * count + item()] = values[k];
}
