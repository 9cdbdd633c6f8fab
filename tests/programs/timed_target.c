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
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline, noipa)) void
#define AFTER_CALL() __asm__ volatile("" ::: "memory") /* so that the call is no tail call */

#ifndef LEAST_ROUNDS
#define LEAST_ROUNDS 0
#endif

static char from[4 << 20], to[4 << 20];
static int zeros, scratch;
static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER;
static sem_t please_hold, is_held;
static double brief_cpu, brief_starts;

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* Stands still while the thread runs or waits for a CPU. */
static double sleep_clock(int schedstat) {
  char text[80] = "";
  double cpu = read_clock(CLOCK_THREAD_CPUTIME_ID); /* first, as this call invites preemption */
  if (pread(schedstat, text, sizeof text - 1, 0) <= 0) abort();
  return read_clock(CLOCK_MONOTONIC) - cpu - atof(strchr(text, ' ')) / 1e6;
}

/* Lengths vary, so that no step falls in with the sampler's beat. */
static long around(long middle) { return middle / 2 + random() % middle; }

static inline __attribute__((always_inline)) void spin(long rounds) {
  for (unsigned long value = 1; rounds--; value = value * 31 + 7) __asm__ volatile("" : "+r"(value));
}

STEP larger_part(void) { spin(around(6000000)); }
STEP smaller_part(void) { spin(around(2000000)); }
STEP short_burst(void) { spin(around(200000)); }
STEP tiny_burst(void) { spin(around(25000)); }
STEP quick_call(void) { getppid(); AFTER_CALL(); }
STEP many_calls(void) { for (long left = around(30000); left--;) getppid(); }
STEP copy_memory(void) {
  for (int left = 20; left--;) { memcpy(to, from, around(sizeof to / 2)); AFTER_CALL(); }
}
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
STEP nap(void) { usleep(1); AFTER_CALL(); }
STEP await_event(void) { usleep(around(10000)); AFTER_CALL(); }
STEP rewrite_file(void) {
  int file = open("store.tmp", O_WRONLY | O_CREAT, 0600);
  if (write(file, from, 16 << 10) < 0 || close(file) || rename("store.tmp", "store")) abort();
}
STEP take_lock(void) {
  sem_post(&please_hold);
  while (sem_wait(&is_held)) {}
  pthread_mutex_lock(&contended);
  pthread_mutex_unlock(&contended);
  AFTER_CALL();
}

static void *holder(void *unused) {
  prctl(PR_SET_NAME, "holder");
  for (;;) {
    while (sem_wait(&please_hold)) {}
    pthread_mutex_lock(&contended);
    sem_post(&is_held);
    usleep(around(20000));
    pthread_mutex_unlock(&contended);
  }
}

static void *brief(void *unused) {
  brief_starts += read_clock(CLOCK_THREAD_CPUTIME_ID);
  prctl(PR_SET_NAME, "brief");
  spin(40000);
  brief_cpu += read_clock(CLOCK_THREAD_CPUTIME_ID);
  return NULL;
}
STEP start_thread_and_join(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, brief, NULL) || pthread_join(thread, NULL)) abort();
}

struct step { const char *name; void (*run)(void); int sleeps; };
#define DO(function) {#function, function, 0}
#define WAIT(function) {#function, function, 1}
static const struct { const char *name; struct step steps[4]; } scenarios[] = {
    {"compute", {DO(larger_part), DO(smaller_part)}},
    {"kernel", {DO(smaller_part), DO(read_zeros)}},
    {"calls", {DO(tiny_burst), DO(quick_call)}},
    {"syscalls", {DO(smaller_part), DO(many_calls)}},
    {"memcpy", {DO(copy_memory)}},
    {"waits", {WAIT(await_work), WAIT(sleep_15_ms)}},
    {"bursts", {DO(short_burst), WAIT(sleep_1_ms)}},
    {"lock", {DO(smaller_part), WAIT(take_lock)}},
    {"disk", {WAIT(sleep_15_ms), WAIT(write_and_sync)}},
    {"store", {WAIT(await_event), DO(short_burst), WAIT(rewrite_file)}},
    {"naps", {WAIT(nap)}},
    {"churn", {WAIT(start_thread_and_join)}},
};

static double length, asked_at;

static void *timed(void *steps_) {
  const struct step *steps = steps_;
  double wall[3] = {0}, asleep = 0;
  prctl(PR_SET_NAME, "timed");
  int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
  double now = read_clock(CLOCK_MONOTONIC);
  long rounds = 0;
  double others_cpu = read_clock(CLOCK_THREAD_CPUTIME_ID) - read_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (; now < asked_at + length || rounds < LEAST_ROUNDS; rounds++)
    for (int i = 0; steps[i].name; i++) {
      if (steps[i].sleeps) asleep -= sleep_clock(schedstat);
      wall[i] -= read_clock(CLOCK_MONOTONIC);
      steps[i].run();
      wall[i] += now = read_clock(CLOCK_MONOTONIC);
      if (steps[i].sleeps) asleep += sleep_clock(schedstat);
    }
  others_cpu += read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  printf("{\"sleeps\": %ld, \"rounds\": %ld, ", usage.ru_nvcsw, rounds);
  printf("\"others_cpu\": %f, \"brief_starts\": %f, ", others_cpu, brief_starts);
  printf("\"span\": %f, \"cpu\": %f, \"asleep\": %f, \"brief_cpu\": %f, \"steps\": {", now - asked_at,
         read_clock(CLOCK_THREAD_CPUTIME_ID), asleep, brief_cpu);
  for (int i = 0; steps[i].name; i++) printf("%s\"%s\": %f", i ? ", " : "", steps[i].name, wall[i]);
  close(schedstat);
  printf("}}");
  return NULL;
}

int main(void) {
  char name[32];
  pthread_t thread;
  setvbuf(stdout, NULL, _IOLBF, 0);
#ifndef NO_TRACERS
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for machines with Yama */
#endif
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
