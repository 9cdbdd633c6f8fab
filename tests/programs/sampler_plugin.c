/* A library for sampler_target to load. Its busy function is named by -DWORK=NAME. */
#include <time.h>

__attribute__((noinline, noipa)) void WORK(void) {
  for (volatile int i = 0; i < 200000; i++) continue;
}

void plugin_work(void) {
  struct timespec used;
  do {
    WORK();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < MILLISECONDS);
}
