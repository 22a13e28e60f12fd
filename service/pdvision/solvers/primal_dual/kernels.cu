// The two kernels that backend.py describes. Arrays are (components, channels, size) of REAL.

// A thread for each channel of each pixel. The taps are sorted by their target component.
KERNEL stencil(Index count, Index size, int components, const REAL* source, REAL* target, int taps, const Index* table,
               const REAL* weights, const int* neighbours, int add) {
    Index at = item();
    if (at >= count) return;
    Index pixel = at % size;
    for (int component = 0, tap = 0; component < components; component++) {
        REAL sum = add ? target[component * count + at] : 0;
        for (; tap < taps && table[3 * tap] == component; tap++) {
            Index shift = table[3 * tap + 2], from = neighbours ? neighbours[shift * size + pixel] : pixel + shift;
            if (from >= 0 && from < size) sum += weights[tap] * source[table[3 * tap + 1] * count + at - pixel + from];
        }
        target[component * count + at] = sum;
    }
}

enum { CLIP, QUADRATIC, BALL, POISSON };

// A thread for each pixel.
KERNEL step(Index size, int components, int channels, REAL* value, REAL* force, int kind, const REAL* data,
            const unsigned char* moves, REAL step, REAL a, REAL b, REAL relaxation) {
    Index pixel = item();
    if (pixel >= size) return;
    REAL squares = 0, t = step < 0 ? -step : step;
    for (int plane = 0; plane < components * channels; plane++) {
        Index at = plane * size + pixel;
        REAL v = value[at];
        if (!moves || moves[plane / channels * size + pixel]) {
            v += step * force[at];
            if (kind == CLIP) v = clamped(v, a, b);
            if (kind == QUADRATIC) v = (v + a * t * data[at]) / (1 + t);
            if (kind == POISSON) v = (v + 1) / 2 - sqrt((v - 1) * (v - 1) / 4 + t * data[at]);
        }
        squares += v * v;
        force[at] = v;
    }
    REAL scale = kind == BALL && squares > a * a ? a / sqrt(squares) : 1;
    for (int plane = 0; plane < components * channels; plane++) {
        Index at = plane * size + pixel;
        REAL change = force[at] * scale - value[at];
        force[at] = value[at] + 2 * change;
        value[at] += relaxation * change;
    }
}
