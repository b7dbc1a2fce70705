/* Solves A x = 1 with CHOLMOD or UMFPACK, ordered by METIS, and prints the seconds that it took.
 *
 * usage: suitesparse cholmod|umfpack FILE
 * FILE holds n, the column starts and the row indices as 64-bit integers, then the values.
 * It is replaced by x.
 */
#include <cholmod.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <umfpack.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void *words(FILE *file, size_t count) {
    void *data = malloc(8 * count);
    if (!data || fread(data, 8, count, file) != count) exit(2);
    return data;
}

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
    if (!file) return 2;
    SuiteSparse_long n = *(SuiteSparse_long *)words(file, 1), *starts = words(file, n + 1);
    SuiteSparse_long *rows = words(file, starts[n]);
    double *values = words(file, starts[n]), *x;
    cholmod_common common;
    cholmod_l_start(&common);
    cholmod_dense *b = cholmod_l_ones(n, 1, CHOLMOD_REAL, &common);

    double start = now();
    if (!strcmp(argv[1], "cholmod")) {
        cholmod_sparse A = {.nrow = n, .ncol = n, .nzmax = starts[n], .p = starts, .i = rows,
                            .x = values, .stype = -1, .itype = CHOLMOD_LONG, .xtype = CHOLMOD_REAL,
                            .dtype = CHOLMOD_DOUBLE, .sorted = 1, .packed = 1};
        common.nmethods = 1;
        common.method[0].ordering = CHOLMOD_METIS;
        cholmod_factor *L = cholmod_l_analyze(&A, &common);
        if (!L || !cholmod_l_factorize(&A, L, &common)) return 1;
        x = cholmod_l_solve(CHOLMOD_A, L, b, &common)->x;
    } else {
        double control[UMFPACK_CONTROL];
        void *symbolic, *numeric;
        umfpack_dl_defaults(control);
        control[UMFPACK_ORDERING] = UMFPACK_ORDERING_METIS;
        x = malloc(8 * n);
        if (umfpack_dl_symbolic(n, n, starts, rows, values, &symbolic, control, NULL) ||
            umfpack_dl_numeric(starts, rows, values, symbolic, &numeric, control, NULL) ||
            umfpack_dl_solve(UMFPACK_A, starts, rows, values, x, b->x, numeric, control, NULL))
            return 1;
    }
    printf("%f\n", now() - start);
    file = freopen(argv[2], "wb", file);
    return !file || fwrite(x, 8, n, file) != (size_t)n || fclose(file);
}
