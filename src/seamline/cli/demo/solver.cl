// Jacobi-preconditioned conjugate gradient. The host defines GROUP, the work-group size.
//
// A dot product takes two steps and no atomics, so every run gives the same bits: one kernel leaves
// a partial sum for each work-group, and the next adds those up in a fixed order.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

typedef struct {
    double rz;    // r . z, where z is r over the diagonal
    double beta;  // how much of the old direction the next one keeps
    int iterations;
    int broke_down;
} State;

#define EACH_ROW(row, rows) \
    for (int row = get_global_id(0); row < (rows); row += get_global_size(0))

// Gives every work-item the sum of `term` over its group. A tree would be no faster on a GPU at
// this size, and its barriers are dear on a CPU.
double group_sum(double term, local double *scratch) {
    scratch[get_local_id(0)] = term;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        double sum = 0;
        for (int i = 0; i < GROUP; i++) sum += scratch[i];
        scratch[GROUP] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return scratch[GROUP];
}

void store_partial(global double *partials, double term, local double *scratch) {
    double sum = group_sum(term, scratch);
    if (get_local_id(0) == 0) partials[get_group_id(0)] = sum;
}

double total(global const double *partials, int count, local double *scratch) {
    double term = 0;
    for (int i = get_local_id(0); i < count; i += GROUP) term += partials[i];
    return group_sum(term, scratch);
}

// p = z + beta p
kernel void turn(global double *p, global const double *r, global const double *diagonal,
                 global const State *state, int n) {
    EACH_ROW(row, n) p[row] = r[row] / diagonal[row] + state->beta * p[row];
}

// q = A p, and p . q
kernel void multiply(global double *q, global double *pq, global const double *p,
                     global const int *starts, global const int *columns,
                     global const double *values, int n) {
    local double scratch[GROUP + 1];
    double term = 0;
    EACH_ROW(row, n) {
        double sum = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * p[columns[k]];
        q[row] = sum;
        term += p[row] * sum;
    }
    store_partial(pq, term, scratch);
}

// x += alpha p and r -= alpha q, then r . z and r . r. Each group works out alpha for itself,
// which saves a launch.
kernel void descend(global double *x, global double *r, global double *rz, global double *rr,
                    global const double *p, global const double *q, global const double *pq,
                    global const double *diagonal, global const State *state, int n) {
    local double scratch[GROUP + 1];
    double curvature = total(pq, get_num_groups(0), scratch);
    double alpha = state->rz / curvature, rz_term = 0, rr_term = 0;
    EACH_ROW(row, curvature > 0 ? n : 0) {
        double residual = r[row] - alpha * q[row];
        x[row] += alpha * p[row];
        r[row] = residual;
        rz_term += residual * (residual / diagonal[row]);
        rr_term += residual * residual;
    }
    store_partial(rz, rz_term, scratch);
    store_partial(rr, rr_term, scratch);
}

// Ends an iteration, and says whether another is needed. Runs as one group.
kernel void decide(global State *state, global int *running, global const double *pq,
                   global const double *rz, global const double *rr, int groups,
                   double rr_goal, int max_iterations) {
    local double scratch[GROUP + 1];
    double curvature = total(pq, groups, scratch);
    double new_rz = total(rz, groups, scratch);
    double new_rr = total(rr, groups, scratch);
    if (get_local_id(0) == 0) {
        state->beta = new_rz / state->rz;
        state->rz = new_rz;
        state->iterations += 1;
        state->broke_down = !(curvature > 0);
        *running = curvature > 0 && new_rr > rr_goal && state->iterations < max_iterations;
    }
}
