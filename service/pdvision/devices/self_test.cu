// A step whose result shows how often it ran, and in which order.
KERNEL multiply_add(Index count, int factor, int term, int* values) {
    if (item() < count) values[item()] = factor * values[item()] + term;
}
