kernel void smooth(global float *out, global const float *in, int side) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
    int i = y * side + x;
    out[i] = 0.25f * (in[i - side] + in[i - 1] + in[i + 1] + in[i + side]);
}
