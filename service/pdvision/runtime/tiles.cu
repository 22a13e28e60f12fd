// Between an image of (height, width, channels) in its own type, and the padded planes that a network takes.

// The sums of the values less the first, and of their squares, over `group` channels from `first` on.
KERNEL moments(Index count, const void* image, int type, int channels, int first, int group, double* sums) {
    double origin = value_at(image, type, first), terms[3] = {item() ? 0 : origin, 0, 0};
    for (Index at = item(); at < count; at += (Index)gridDim.x * blockDim.x) {
        double offset = value_at(image, type, at / group * channels + first + at % group) - origin;
        terms[1] += offset, terms[2] += offset * offset;
    }
    store_block_sums(terms, sums);
}

KERNEL convert(Index count, const void* image, int type, REAL* result) {
    if (item() < count) result[item()] = value_at(image, type, item());
}

// A place in planes of `rows` by `columns`.
struct Place {
    int x, y, plane;
    __device__ Place(int rows, int columns) : x(item() % columns), y(item() / columns % rows), plane(item() / columns / rows) {}
};

// `start` is the index of the window's first value. Past the window, which is `high` by `wide`, the planes are 0.
KERNEL load_image(Index count, const void* image, int type, Index start, int width, int channels, int high, int wide,
                  double mean, double std, int rows, int columns, float* planes) {
    if (item() >= count) return;
    Place p(rows, columns);
    Index at = start + ((Index)p.y * width + p.x) * channels + p.plane;
    planes[item()] = p.y < high && p.x < wide ? (value_at(image, type, at) - mean) / std : 0;
}

// `edges` is null, or (2, height, width). The edges that leave the window weigh 0.
KERNEL load_weights(Index count, const void* edges, int type, Index start, int height, int width, int high, int wide,
                    double down, double across, double largest, int rows, int columns, float* planes) {
    if (item() >= count) return;
    Place p(rows, columns);
    double weight = 0;
    if (p.y + (p.plane == 0) < high && p.x + (p.plane == 1) < wide) {
        weight = p.plane ? across : down;
        if (edges) weight *= value_at(edges, type, start + ((Index)p.plane * height + p.y) * width + p.x);
    }
    planes[item()] = min(weight, largest);
}

// Adds `high` by `wide` of the planes, from their index `from` on, to the result from its index `start` on.
KERNEL add_change(Index count, const float* planes, Index from, int rows, int columns, int high, int wide, double std,
                  Index start, int width, int channels, REAL* result) {
    if (item() >= count) return;
    Place p(high, wide);
    float change = planes[from + ((Index)p.plane * rows + p.y) * columns + p.x];
    result[start + ((Index)p.y * width + p.x) * channels + p.plane] += std * change;
}
