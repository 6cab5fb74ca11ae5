/* A stand-in for CUDA's driver, which runs a grid on the calling thread.
 *
 * A kernel is a function of its parameters' addresses. Each thread of a warp is a coroutine that
 * runs alone until its next barrier, so a missing barrier gives wrong results every time.
 */
#define _XOPEN_SOURCE 700
#include <pthread.h>
#include <stddef.h>
#include <ucontext.h>

enum { WARP = 32, STACK_BYTES = 1 << 20, INVALID_VALUE = 1, OUT_OF_RESOURCES = 701, FAILED = 719 };
typedef void Kernel(void **parameters);

int next_status; /* a test sets it, to make a launch fail */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* XLA may make two calls at once */
static int block, threads, thread;
static Kernel *kernel;
static void **parameters;
static unsigned waiting, expected[WARP];
static ucontext_t scheduler, lanes[WARP];
static char stacks[WARP][STACK_BYTES];

int read_ctaid(void) { return block; }
int read_ntid(void) { return threads; }
int read_tid(void) { return thread; }

void sync_warp(unsigned mask) {
  waiting |= 1u << thread % WARP;
  expected[thread % WARP] = mask;
  swapcontext(&lanes[thread % WARP], &scheduler);
}

static void run_thread(void) { kernel(parameters); }

/* False if a barrier names other threads than those that reach it. */
static int run_warp(int first) {
  for (int lane = 0; lane < WARP; lane++) {
    getcontext(&lanes[lane]);
    lanes[lane].uc_stack = (stack_t){.ss_sp = stacks[lane], .ss_size = STACK_BYTES};
    lanes[lane].uc_link = &scheduler;
    makecontext(&lanes[lane], run_thread, 0);
  }
  for (unsigned running = ~0u; running; running = waiting) {
    waiting = 0;
    for (thread = first + WARP - 1; thread >= first; thread--)
      if (running >> thread % WARP & 1) swapcontext(&scheduler, &lanes[thread % WARP]);
    for (int lane = 0; lane < WARP; lane++)
      if (waiting >> lane & 1 && expected[lane] != waiting) return 0;
  }
  return 1;
}

int cuLaunchKernel(Kernel *function, int blocks, int blocks_y, int blocks_z, int size, int size_y,
                   int size_z, int shared_bytes, void *stream, void **given, void **extra) {
  if (size % WARP || blocks_y * blocks_z * size_y * size_z != 1) return INVALID_VALUE;
  pthread_mutex_lock(&lock);
  int status = next_status;
  kernel = function, threads = size, parameters = given, next_status = 0;
  for (block = blocks - 1; block >= 0; block--)
    for (int first = 0; first < threads && !status; first += WARP)
      status = run_warp(first) ? 0 : FAILED;
  pthread_mutex_unlock(&lock);
  return status;
}

int cuGetErrorName(int status, const char **name) {
  *name = status == OUT_OF_RESOURCES ? "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
          : status == FAILED         ? "CUDA_ERROR_LAUNCH_FAILED"
                                     : NULL;
  return *name ? 0 : INVALID_VALUE;
}
