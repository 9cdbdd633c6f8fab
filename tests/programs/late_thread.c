/* Preloaded into an app. For each byte in $HOME/orders, a new thread works and sleeps in turns,
   and then writes its own clocks to $HOME/clocks: start, end, CPU time, time asleep, and the time
   that a virtual machine's host took from its work. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void burn(long nanoseconds) {
  for (long end = now(CLOCK_THREAD_CPUTIME_ID) + nanoseconds; now(CLOCK_THREAD_CPUTIME_ID) < end;)
    for (volatile int i = 0; i < 50000; i++) continue;
}

/* Frame pointers skip the caller of libc, so there is one in between. */
static void nap(long nanoseconds) { syscall(SYS_nanosleep, &(struct timespec){0, nanoseconds}, 0); }

static long doze(long nanoseconds) {
  long began = now(CLOCK_MONOTONIC);
  nap(nanoseconds);
  return now(CLOCK_MONOTONIC) - began;
}

/* A clock that stands still while the thread runs or waits for a CPU. */
static long absent(int schedstat) {
  char text[80] = "";
  long queued = 0, cpu = now(CLOCK_THREAD_CPUTIME_ID); /* first, as this call invites preemption */
  pread(schedstat, text, sizeof text - 1, 0);
  sscanf(text, "%*s %ld", &queued);
  return now(CLOCK_MONOTONIC) - cpu - queued;
}

static void *work(void *clocks) {
  long began = now(CLOCK_MONOTONIC), slept = 0, stolen = 0;
  int schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  pthread_setname_np(pthread_self(), "late.worker");
  for (int turn = 0; turn < 100; turn++) {
    stolen -= absent(schedstat);
    burn(3000000);
    stolen += absent(schedstat);
    slept += doze(4000000);
  }
  close(schedstat);
  fprintf(clocks, "%ld %ld %ld %ld %ld\n", began, now(CLOCK_MONOTONIC), now(CLOCK_THREAD_CPUTIME_ID),
          slept, stolen);
  return NULL;
}

static void *serve(void *unused) {
  char path[4096], order;
  snprintf(path, sizeof path, "%s/orders", getenv("HOME"));
  int orders = open(path, O_RDWR | O_CLOEXEC);
  snprintf(path, sizeof path, "%s/clocks", getenv("HOME"));
  FILE *clocks = fopen(path, "ae");
  for (pthread_t worker; read(orders, &order, 1) == 1; fflush(clocks)) {
    pthread_create(&worker, NULL, work, clocks);
    pthread_join(worker, NULL);
  }
  return unused;
}

__attribute__((constructor)) static void begin(void) {
  pthread_t server;
  if (getpid() == getsid(0)) pthread_create(&server, NULL, serve, NULL);
}
