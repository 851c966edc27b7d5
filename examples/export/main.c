/* Calls the library that is made from functions.py. */

#include <stdio.h>

#include "signals.h"

int main(void) {
    float scores[2][3] = {{1, 2, 3}, {0, 0, 0}};
    fusile_value x = fusile_array(FUSILE_FLOAT32, scores, 2, (int64_t[]){2, 3}), result;
    if (signals_softmax(&x, &result) != FUSILE_OK) {
        fprintf(stderr, "%s\n", signals_error());
        return 1;
    }
    for (int row = 0; row < result.shape[0]; row++) {
        char *start = (char *)result.data + row * result.strides[0];
        for (int column = 0; column < result.shape[1]; column++)
            printf("%.3f ", *(float *)(start + column * result.strides[1]));
        printf("\n");
    }
    signals_free(&result);

    double levels[] = {0, 8, 8, 8};
    fusile_value series = fusile_array(FUSILE_FLOAT64, levels, 1, (int64_t[]){4}), alpha = fusile_float(0.5);
    if (signals_smooth(&series, &alpha, &result) != FUSILE_OK) {
        fprintf(stderr, "%s\n", signals_error());
        return 1;
    }
    printf("%g, and last %g\n", levels[1], result.number.float64);
    signals_free(&result);

    if (signals_softmax(&series, &result) == FUSILE_WRONG_TYPE)
        printf("%s\n", signals_error());
    return 0;
}
