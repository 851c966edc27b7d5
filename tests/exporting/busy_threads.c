/* Threads call two libraries at once, while the main one forks. For test_libraries.py. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "signals.h"
#include "twin.h"

enum { THREADS = 4, ROUNDS = 50, FORKS = 10, SIDE = 512 };

static fusile_value x;

static int faults_of_one_round(void) {
    fusile_value first, second, wrong = fusile_int(1);
    if (signals_softmax(&x, &first) || twin_softmax(&first, &second))
        return 1;
    int faults = ((float *)second.data)[SIDE * SIDE - 1] != 1.0f / SIDE;
    signals_free(&first);
    twin_free(&second);
    faults += twin_softmax(&wrong, &second) != FUSILE_WRONG_TYPE;
    return faults + !*twin_error() + !!*signals_error();
}

static void *work(void *faults) {
    for (int round = 0; round < ROUNDS; round++)
        *(int *)faults += faults_of_one_round();
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int faults[THREADS] = {0}, total = 0, outcome;
    x = fusile_array(FUSILE_FLOAT32, calloc(SIDE * SIDE, sizeof(float)), 2, (int64_t[]){SIDE, SIDE});
    for (int each = 0; each < THREADS; each++)
        pthread_create(&threads[each], NULL, work, &faults[each]);
    for (int each = 0; each < FORKS; each++) {
        if (fork() == 0)
            _exit(faults_of_one_round());
        wait(&outcome);
        total += outcome != 0;
    }
    for (int each = 0; each < THREADS; each++) {
        pthread_join(threads[each], NULL);
        total += faults[each];
    }
    printf("%d faults\n", total + !!*twin_error());
    return 0;
}
