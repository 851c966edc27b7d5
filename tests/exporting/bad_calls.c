/* Prints the status of each call, for test_libraries.py. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "signals.h"

static int softmax(fusile_value x) {
    fusile_value result;
    int status = signals_softmax(&x, &result);
    if (status == FUSILE_OK && *(float *)result.data != 1.0f / x.shape[1])
        return -1;
    signals_free(&result);
    signals_free(&result);
    return status;
}

int main(void) {
    fusile_value good = fusile_array(FUSILE_FLOAT32, calloc(512 * 512, 4), 2, (int64_t[]){512, 512}), x, result;
    printf("%s %d\n", signals_cpu() ? signals_cpu() : "none", softmax(good));
    printf("%d ", signals_softmax(NULL, &result));
    printf("%d ", signals_softmax(&good, NULL));
    x = good, x.data = NULL, printf("%d ", softmax(x));
    x = good, x.shape[0] = -1, printf("%d ", softmax(x));
    x = good, x.strides[0] = INT64_MIN, printf("%d ", softmax(x));
    x = good, x.rank = 99, printf("%d ", softmax(x));
    x = good, x.dtype = 99, printf("%d ", softmax(x));
    x = good, x.shape[1] = 0, printf("%d\n", softmax(x));
    signals_free(NULL);
    fflush(stdout);

    int outcome;
    if (fork() == 0)
        _exit(softmax(good));
    wait(&outcome);
    printf("child %d\n", WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1);
    return 0;
}
