/* A library for sampler_target to load. Its busy function is named by -DWORK=NAME. */
#include <time.h>

__attribute__((noinline, noipa)) void WORK(void) {
  /* Long, since ptrace's samples skid to a system call that is a few microseconds away. */
  for (volatile int i = 0; i < 4000000; i++) continue;
}

void plugin_work(void) {
  struct timespec used;
  do {
    WORK();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < MILLISECONDS);
}
