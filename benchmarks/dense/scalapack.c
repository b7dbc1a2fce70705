/* Times one pdpotrf, pdgetrf, pdgeqrf, pdposv or pdgesv on a matrix already distributed.
 *
 *     driver VECTOR N GRID_ROWS NB UPLO cholesky|lu|qr|posv|gesv SLOPE
 *
 * Prints the seconds and OpenBLAS's kernel, and replaces the N doubles x in the file VECTOR by
 * L L' x, P L U x, R' R x or the solution of A y = x, for the caller to verify.
 * With no arguments it prints only the kernel.
 */
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* ScaLAPACK ships no header. */
void Cblacs_get(int, int, int *);
void Cblacs_gridinit(int *, const char *, int, int);
void Cblacs_gridinfo(int, int *, int *, int *, int *);
int numroc_(int *n, int *nb, int *me, int *first, int *count);
void descinit_(int *desc, int *m, int *n, int *mb, int *nb, int *first_row, int *first_column,
               int *context, int *ld, int *info);
void pdpotrf_(char *uplo, int *n, double *a, int *i, int *j, int *desc, int *info, size_t);
void pdgetrf_(int *m, int *n, double *a, int *i, int *j, int *desc, int *pivots, int *info);
void pdgeqrf_(int *m, int *n, double *a, int *i, int *j, int *desc, double *tau, double *work,
              int *lwork, int *info);
void pdposv_(char *uplo, int *n, int *sides, double *a, int *i, int *j, int *desc, double *b,
             int *ib, int *jb, int *desc_b, int *info, size_t);
void pdgesv_(int *n, int *sides, double *a, int *i, int *j, int *desc, int *pivots, double *b,
             int *ib, int *jb, int *desc_b, int *info);
char *openblas_get_corename(void);

typedef struct {
    int rows, columns, ld, desc[9]; /* of this rank's part */
    double *data, *side;
    int *pivots;
} Matrix;

static int context, grid_rows, grid_columns, my_row, my_column, nb, zero = 0, one = 1;
static const char *operation;

static int is(const char *name) { return strcmp(operation, name) == 0; }

static void require(int condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "%s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int global_row(int i) { return (i / nb * grid_rows + my_row) * nb + i % nb; }
static int global_column(int j) { return (j / nb * grid_columns + my_column) * nb + j % nb; }

/* The formula is that of `entries` in problems.py. */
static double entry(int i, int j, double slope) {
    if (slope != 0) return 1 / (1 + fabs(i - slope * j)) - (i == j && is("posv") ? 0.38613 : 0);
    uint64_t z = (((uint64_t)i << 32) + j + 1) * 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 32) * 0xBF58476D1CE4E5B9u;
    return (z >> 11) * 0x1p-53 - 0.5;
}

static Matrix generate(int n, double slope) {
    Matrix m = {.rows = numroc_(&n, &nb, &my_row, &zero, &grid_rows),
                .columns = numroc_(&n, &nb, &my_column, &zero, &grid_columns)};
    /* Columns an odd number of cache lines apart do not compete for cache sets. */
    m.ld = ((m.rows + 7) / 8 | 1) * 8;
    int info;
    descinit_(m.desc, &n, &n, &nb, &nb, &zero, &zero, &context, &m.ld, &info);
    require(info == 0, "descinit failed");
    size_t bytes = sizeof(double) * m.ld * (m.columns + 1);
    require(posix_memalign((void **)&m.data, 2 << 20, bytes) == 0, "out of memory");
#ifdef MADV_HUGEPAGE
    madvise(m.data, bytes, MADV_HUGEPAGE); /* as NumPy does for the other contestants */
#endif
    for (int j = 0; j < m.columns; j++)
        for (int i = 0; i < m.rows; i++)
            m.data[(size_t)j * m.ld + i] = entry(global_row(i), global_column(j), slope);
    return m;
}

static double timed(int n, char uplo, double slope, const double *x, Matrix *result) {
    Matrix a = *result = generate(n, slope);
    int info = 0, lwork = nb * (a.rows + a.columns + 3 * nb);
    double *tau = malloc(n * sizeof(double)), *work = malloc(lwork * sizeof(double));
    result->pivots = malloc((a.rows + nb) * sizeof(int));
    double *b = result->side = malloc(a.ld * sizeof(double));
    require(tau && work && result->pivots && b, "out of memory");
    int desc_b[9];
    descinit_(desc_b, &n, &one, &nb, &nb, &zero, &zero, &context, &a.ld, &info);
    for (int i = 0; i < a.rows; i++) b[i] = x[global_row(i)];
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (is("cholesky"))
        pdpotrf_(&uplo, &n, a.data, &one, &one, a.desc, &info, 1);
    else if (is("lu"))
        pdgetrf_(&n, &n, a.data, &one, &one, a.desc, result->pivots, &info);
    else if (is("posv"))
        pdposv_(&uplo, &n, &one, a.data, &one, &one, a.desc, b, &one, &one, desc_b, &info, 1);
    else if (is("gesv"))
        pdgesv_(&n, &one, a.data, &one, &one, a.desc, result->pivots, b, &one, &one, desc_b, &info);
    else
        pdgeqrf_(&n, &n, a.data, &one, &one, a.desc, tau, work, &lwork, &info);
    MPI_Barrier(MPI_COMM_WORLD);
    require(info == 0, "the factorisation failed");
    return MPI_Wtime() - start;
}

/* x = M x or M' x on every rank, where M is the triangle 'L' or 'U' of m, or the lower one
 * with '1' on its diagonal. */
static void apply(Matrix *m, char part, int transpose, int n, double *x) {
    double *y = calloc(n, sizeof(double));
    require(y != NULL, "out of memory");
    for (int j = 0; j < m->columns; j++)
        for (int i = 0; i < m->rows; i++) {
            int row = global_row(i), column = global_column(j);
            if (part == 'U' ? row > column : row < column) continue;
            double value = part == '1' && row == column ? 1 : m->data[(size_t)j * m->ld + i];
            y[transpose ? column : row] += value * x[transpose ? row : column];
        }
    MPI_Allreduce(y, x, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    free(y);
}

/* x = P x on every rank: pdgetrf's exchanges, the last first. */
static void permute(Matrix *m, int n, double *x) {
    int *pivots = calloc(n, sizeof(int));
    require(pivots != NULL, "out of memory");
    for (int i = 0; i < m->rows && my_column == 0; i++) pivots[global_row(i)] = m->pivots[i] - 1;
    MPI_Allreduce(MPI_IN_PLACE, pivots, n, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = n - 1; i >= 0; i--) {
        double kept = x[i];
        x[i] = x[pivots[i]];
        x[pivots[i]] = kept;
    }
    free(pivots);
}

int main(int argc, char **argv) {
    if (argc == 1) return puts(openblas_get_corename()) < 0;
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc == 8, "usage: driver VECTOR N GRID_ROWS NB UPLO OPERATION SLOPE");
    int n = atoi(argv[2]);
    operation = argv[6];
    char uplo = argv[5][0];
    grid_rows = atoi(argv[3]);
    nb = atoi(argv[4]);
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "Row", grid_rows, ranks / grid_rows);
    Cblacs_gridinfo(context, &grid_rows, &grid_columns, &my_row, &my_column);

    double *x = malloc(n * sizeof(double));
    FILE *file = fopen(argv[1], "r+b");
    require(x && file && fread(x, sizeof(double), n, file) == (size_t)n, "cannot read the vector");

    Matrix result;
    timed(n < 1024 ? n : 1024, uplo, atof(argv[7]), x, &result); /* warms up */
    double seconds = timed(n, uplo, atof(argv[7]), x, &result);

    if (is("cholesky")) {
        apply(&result, uplo, uplo == 'L', n, x);
        apply(&result, uplo, uplo == 'U', n, x);
    } else if (is("lu")) {
        apply(&result, 'U', 0, n, x);
        apply(&result, '1', 0, n, x);
        permute(&result, n, x);
    } else if (is("posv") || is("gesv")) {
        memset(x, 0, n * sizeof(double));
        for (int i = 0; i < result.rows && my_column == 0; i++) x[global_row(i)] = result.side[i];
        MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else {
        apply(&result, 'U', 0, n, x);
        apply(&result, 'U', 1, n, x);
    }
    if (rank == 0) {
        rewind(file);
        require(fwrite(x, sizeof(double), n, file) == (size_t)n, "cannot write the vector");
        printf("%.9f %s\n", seconds, openblas_get_corename());
    }
    require(fclose(file) == 0, "cannot write the vector");
    return MPI_Finalize();
}
