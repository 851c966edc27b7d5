/* Kernels for DaphneDSL scripts. In this folder:
 *
 *     cc -O2 -shared -fPIC -o libkernels.so kernels.c
 *     fusile run --kernel-ext catalog.json:1 script.daph
 *
 * A kernel takes its results and then its arguments. It returns NULL, or else a message that stops the script.
 */

#include <stddef.h>
#include <stdint.h>

/* Row by row, with no gaps. The cells of a result are allocated, but not yet written. */
typedef struct {
    void *cells;
    int64_t rows, columns;
} fusile_matrix;

/* A sum that keeps what each addition rounds away. */
const char *compensatedSum(double *result, const fusile_matrix *matrix) {
    const double *cells = matrix->cells;
    double sum = 0, lost = 0;
    for (int64_t i = 0; i < matrix->rows * matrix->columns; i++) {
        double next = sum + cells[i], taken = next - sum;
        lost += (sum - (next - taken)) + (cells[i] - taken);
        sum = next;
    }
    *result = sum + lost;
    return NULL;
}

/* A product with a scalar that fails where the built-in one would wrap. */
const char *checkedProduct(const fusile_matrix *result, const fusile_matrix *matrix, int64_t factor) {
    const int64_t *cells = matrix->cells;
    int64_t *products = result->cells;
    for (int64_t i = 0; i < matrix->rows * matrix->columns; i++)
        if (__builtin_mul_overflow(cells[i], factor, &products[i]))
            return "a product does not fit 64 bits";
    return NULL;
}
