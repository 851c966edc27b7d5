/* Built as libcuda.so.1 for mock_cuda.py. It hands cuda-bindings the mock's functions, and runs a kernel that
   was compiled for this CPU as a GPU would: a warp goes on alone until it reaches a barrier. */

#include <stdint.h>
#include <ucontext.h>

static void *(*find)(const char *);

void mock_set_finder(void *(*finder)(const char *)) { find = finder; }

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
    *function = find(name);
    if (found) *found = !*function;
    return 0;
}

enum { WARP = 32, MOST_THREADS = 1024, STACK = 1 << 17 };
enum State { AT_SHUFFLE, AT_BARRIER, DONE };

static ucontext_t scheduler, contexts[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static enum State states[MOST_THREADS];
static uint32_t offered[2][MOST_THREADS], shuffles[MOST_THREADS];
static int thread, block, threads, faults;
static void (*kernel)(const void *);
static const void *parameters;

static void pause_at(enum State state) {
    states[thread] = state;
    swapcontext(&contexts[thread], &scheduler);
}

int simulated_thread(void) { return thread; }
int simulated_block(void) { return block; }
void simulated_barrier(int number) { pause_at(AT_BARRIER); }

uint32_t simulated_shuffle(uint32_t members, uint32_t value, uint32_t distance, uint32_t last_lane) {
    uint32_t *values = offered[shuffles[thread]++ % 2], present = threads < WARP ? (1u << threads) - 1 : ~0u;
    faults += members != present || last_lane != WARP - 1 || distance >= WARP || distance >= threads;
    values[thread] = value;
    pause_at(AT_SHUFFLE);
    return values[thread ^ distance];
}

static void start(void) {
    kernel(parameters);
    pause_at(DONE);
}

/* Odd blocks take everything in the opposite order, so a missing barrier shows whichever way the data flows. */
static int in_order(int number, int count) { return block % 2 ? count - 1 - number : number; }

static enum State run_warp(int first) {
    int lanes = threads < WARP ? threads : WARP;
    do {
        for (int lane = 0; lane < lanes; lane++) {
            thread = first + in_order(lane, lanes);
            swapcontext(&scheduler, &contexts[thread]);
        }
        for (int lane = 1; lane < lanes; lane++) faults += states[first + lane] != states[first];
    } while (!faults && states[first] == AT_SHUFFLE);
    return states[first];
}

static void run_block(void) {
    int warps = (threads + WARP - 1) / WARP;
    for (int each = 0; each < threads; each++) {
        getcontext(&contexts[each]);
        contexts[each].uc_stack = (stack_t){.ss_sp = stacks[each], .ss_size = STACK};
        makecontext(&contexts[each], start, 0);
        shuffles[each] = 0;
    }
    for (int done = 0; !done && !faults; faults += done && done != warps)
        for (int warp = 0; warp < warps; warp++) done += run_warp(in_order(warp, warps) * WARP) == DONE;
}

/* Gives the number of times that threads diverged at a barrier or a shuffle, or misused one. */
int simulate(void (*entry)(const void *), const void *words, int blocks, int block_size, int cooperates) {
    kernel = entry, parameters = words, threads = block_size, faults = 0;
    for (block = blocks - 1; block >= 0 && !faults; block--) {
        if (cooperates) run_block();
        for (int each = 0; each < threads && !cooperates; each++) thread = in_order(each, threads), entry(words);
    }
    return faults;
}
