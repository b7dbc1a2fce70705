/* Times one pdpotrf (given one slope) or pdgemm (given two) on matrices already distributed.
 *
 *     driver VECTOR N GRID_ROWS NB UPLO SLOPE [SLOPE]
 *
 * Prints the seconds and OpenBLAS's kernel, and replaces the N doubles x in the file VECTOR by
 * L L' x or C x for the caller to verify. With no arguments it prints only the kernel.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* ScaLAPACK ships no header. */
void Cblacs_get(int, int, int *);
void Cblacs_gridinit(int *, const char *, int, int);
void Cblacs_gridinfo(int, int *, int *, int *, int *);
int numroc_(int *n, int *nb, int *me, int *first, int *count);
void descinit_(int *desc, int *m, int *n, int *mb, int *nb, int *first_row, int *first_column,
               int *context, int *ld, int *info);
void pdpotrf_(char *uplo, int *n, double *a, int *i, int *j, int *desc, int *info, size_t);
void pdgemm_(char *ta, char *tb, int *m, int *n, int *k, double *alpha, double *a, int *ia, int *ja,
             int *da, double *b, int *ib, int *jb, int *db, double *beta, double *c, int *ic,
             int *jc, int *dc);
char *openblas_get_corename(void);

typedef struct {
    int rows, columns, ld, desc[9]; /* of this rank's part */
    double *data;
} Matrix;

static int context, grid_rows, grid_columns, my_row, my_column, nb, zero = 0, one = 1;

static void require(int condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "%s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int global_row(int i) { return (i / nb * grid_rows + my_row) * nb + i % nb; }
static int global_column(int j) { return (j / nb * grid_columns + my_column) * nb + j % nb; }

/* The formula is that of `entries` in problems.py. */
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
            m.data[(size_t)j * m.ld + i] = 1 / (1 + fabs(global_row(i) - slope * global_column(j)));
    return m;
}

static double timed(int n, char uplo, int operands, char **slopes, Matrix *result) {
    Matrix a = generate(n, atof(slopes[0])), b = operands == 2 ? generate(n, atof(slopes[1])) : a;
    *result = operands == 2 ? generate(n, 0) : a;
    double alpha = 1, beta = 0;
    int info = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (operands == 1)
        pdpotrf_(&uplo, &n, a.data, &one, &one, a.desc, &info, 1);
    else
        pdgemm_("N", "N", &n, &n, &n, &alpha, a.data, &one, &one, a.desc, b.data, &one, &one,
                b.desc, &beta, result->data, &one, &one, result->desc);
    MPI_Barrier(MPI_COMM_WORLD);
    require(info == 0, "pdpotrf failed");
    return MPI_Wtime() - start;
}

/* x = M x or M' x on every rank, where M is the triangle 'L' or 'U' of m, or 'A'll of it. */
static void apply(Matrix *m, char part, int transpose, int n, double *x) {
    double *y = calloc(n, sizeof(double));
    require(y != NULL, "out of memory");
    for (int j = 0; j < m->columns; j++)
        for (int i = 0; i < m->rows; i++) {
            int row = global_row(i), column = global_column(j);
            if ((part == 'L' && row < column) || (part == 'U' && row > column)) continue;
            double entry = m->data[(size_t)j * m->ld + i];
            y[transpose ? column : row] += entry * x[transpose ? row : column];
        }
    MPI_Allreduce(y, x, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    free(y);
}

int main(int argc, char **argv) {
    if (argc == 1) return puts(openblas_get_corename()) < 0;
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc == 7 || argc == 8, "usage: driver VECTOR N GRID_ROWS NB UPLO SLOPE [SLOPE]");
    int n = atoi(argv[2]), operands = argc - 6;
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
    timed(n < 1024 ? n : 1024, uplo, operands, argv + 6, &result); /* warms up */
    double seconds = timed(n, uplo, operands, argv + 6, &result);

    if (operands == 1) {
        apply(&result, uplo, uplo == 'L', n, x);
        apply(&result, uplo, uplo == 'U', n, x);
    } else {
        apply(&result, 'A', 0, n, x);
    }
    if (rank == 0) {
        rewind(file);
        require(fwrite(x, sizeof(double), n, file) == (size_t)n, "cannot write the vector");
        printf("%.9f %s\n", seconds, openblas_get_corename());
    }
    require(fclose(file) == 0, "cannot write the vector");
    return MPI_Finalize();
}
