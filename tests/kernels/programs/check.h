// Each kernel of these programs tests itself, as one group of eight work-items.
// It counts its checks in report[0], and lists the lines of those that fail from report[2] on.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define TEST(name) kernel void name(global int *report)
#define CHECK(condition) note(report, (condition), __LINE__)
#define CHECK_ALL(condition) CHECK(all(condition))
#define CHECK_NEAR(x, y) CHECK(fabs((double)(x) - (y)) <= 1e-5 * fabs((double)(y)))

void note(global int *report, bool passed, int line) {
    atomic_inc(report);
    if (!passed) report[2 + atomic_inc(report + 1) % 64] = line;
}

// Keeps the compiler from folding a value away.
int opaque(int x) { return x + get_global_offset(0); }
