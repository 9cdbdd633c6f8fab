/* A target that knows the truth about itself. It prints "ready". For each line of input,
   `SCENARIO MILLISECONDS`, a new thread named "timed" repeats that scenario's steps for so long.
   Then it prints a line of JSON with the thread's own clocks, in milliseconds. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline, noipa)) void
#define AFTER_CALL() __asm__ volatile("" ::: "memory") /* so that the call is no tail call */

static char from[4 << 20], to[4 << 20];
static int zeros, scratch;
static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER;
static sem_t please_hold, is_held;
static double brief_cpu;

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static double queued(void) {
  long long on_cpu, waiting = 0;
  FILE *file = fopen("/proc/thread-self/schedstat", "r");
  if (!file || fscanf(file, "%lld %lld", &on_cpu, &waiting) != 2) abort();
  fclose(file);
  return waiting / 1e6;
}

/* Lengths vary, so that no step falls in with the sampler's beat. */
static long around(long middle) { return middle / 2 + random() % middle; }

static inline __attribute__((always_inline)) void spin(long rounds) {
  for (unsigned long value = 1; rounds--; value = value * 31 + 7) __asm__ volatile("" : "+r"(value));
}

STEP larger_part(void) { spin(around(6000000)); }
STEP smaller_part(void) { spin(around(2000000)); }
STEP short_burst(void) { spin(around(200000)); }
STEP copy_memory(void) { memcpy(to, from, around(sizeof to / 2)); AFTER_CALL(); }
STEP read_zeros(void) {
  for (long left = around(400); left--;)
    if (read(zeros, to, 512 << 10) < 0) abort();
}
STEP await_work(void) { poll(NULL, 0, around(150)); AFTER_CALL(); }
STEP sleep_15_ms(void) { usleep(15000); AFTER_CALL(); }
STEP sleep_1_ms(void) { usleep(around(1000)); AFTER_CALL(); }
STEP write_and_sync(void) {
  if (pwrite(scratch, from, 1 << 20, 0) < 0 || fsync(scratch)) abort();
}
STEP take_lock(void) {
  sem_post(&please_hold);
  while (sem_wait(&is_held)) {}
  pthread_mutex_lock(&contended);
  pthread_mutex_unlock(&contended);
  AFTER_CALL();
}

static void *holder(void *unused) {
  for (;;) {
    while (sem_wait(&please_hold)) {}
    pthread_mutex_lock(&contended);
    sem_post(&is_held);
    usleep(around(20000));
    pthread_mutex_unlock(&contended);
  }
}

static void *brief(void *unused) {
  prctl(PR_SET_NAME, "brief");
  spin(100000);
  brief_cpu += read_clock(CLOCK_THREAD_CPUTIME_ID);
  return NULL;
}
STEP start_thread_and_join(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, brief, NULL) || pthread_join(thread, NULL)) abort();
}

struct step { const char *name; void (*run)(void); };
#define DO(function) {#function, function}
static const struct { const char *name; struct step steps[3]; } scenarios[] = {
    {"compute", {DO(larger_part), DO(smaller_part)}},
    {"kernel", {DO(smaller_part), DO(read_zeros)}},
    {"memcpy", {DO(copy_memory)}},
    {"waits", {DO(await_work), DO(sleep_15_ms)}},
    {"bursts", {DO(short_burst), DO(sleep_1_ms)}},
    {"lock", {DO(smaller_part), DO(take_lock)}},
    {"disk", {DO(sleep_15_ms), DO(write_and_sync)}},
    {"churn", {DO(start_thread_and_join)}},
};

static double length, asked_at;

static void *timed(void *steps_) {
  const struct step *steps = steps_;
  double wall[3] = {0}, cpu[3] = {0};
  prctl(PR_SET_NAME, "timed");
  double now = read_clock(CLOCK_MONOTONIC), used = read_clock(CLOCK_THREAD_CPUTIME_ID);
  while (now < asked_at + length)
    for (int i = 0; steps[i].name; i++) {
      steps[i].run();
      cpu[i] -= used, wall[i] -= now;
      cpu[i] += used = read_clock(CLOCK_THREAD_CPUTIME_ID);
      wall[i] += now = read_clock(CLOCK_MONOTONIC);
    }
  printf("{\"span\": %f, \"cpu\": %f, \"queued\": %f, \"brief_cpu\": %f, \"steps\": {", now - asked_at,
         used, queued(), brief_cpu);
  for (int i = 0; steps[i].name; i++)
    printf("%s\"%s\": {\"wall\": %f, \"cpu\": %f}", i ? ", " : "", steps[i].name, wall[i], cpu[i]);
  printf("}}");
  return NULL;
}

int main(void) {
  char name[32];
  pthread_t thread;
  setvbuf(stdout, NULL, _IOLBF, 0);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for machines with Yama */
  memset(from, 1, sizeof from);
  memset(to, 1, sizeof to);
  zeros = open("/dev/zero", O_RDONLY);
  scratch = open("/var/tmp", O_WRONLY | O_TMPFILE, 0600);
  sem_init(&please_hold, 0, 0);
  sem_init(&is_held, 0, 0);
  pthread_create(&thread, NULL, holder, NULL);
  puts("ready");
  while (scanf("%31s %lf", name, &length) == 2)
    for (unsigned i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
      if (!strcmp(name, scenarios[i].name)) {
        asked_at = read_clock(CLOCK_MONOTONIC);
        pthread_create(&thread, NULL, timed, (void *)scenarios[i].steps);
        pthread_join(thread, NULL);
        puts("");
      }
  return 0;
}
