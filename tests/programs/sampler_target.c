/* Threads for the sampler to find. `sampler_target SCENARIO [ARGUMENT]` prints "ready", acts on
   each line of its input, and exits when that ends. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))
#define AFTER_CALL() __asm__ volatile("") /* so that the call before it is no tail call */
#define MS 1000000L

static const char *argument = "0";
static atomic_long progress, handled, interrupted, stolen;
static int timing_gaps;

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void name(const char *text) { prctl(PR_SET_NAME, text); }

static pthread_t spawn(void *(*body)(void *), long value) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, (void *)value)) abort();
  return thread;
}

static atomic_int named;
static void spawn_named(void *(*body)(void *), long value) {
  int before = named;
  spawn(body, value);
  while (named == before) usleep(100);
}
static void announce(const char *text) {
  name(text);
  named++;
}

KEEP void spin(long rounds) {
  for (unsigned long value = 1; rounds--; value = value * 31 + 7) __asm__ volatile("" : "+r"(value));
}

KEEP void burn(long nanoseconds) {
  long end = now(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end) spin(20000);
}

static void report(const char *what, long start) {
  printf("%s %ld %ld %ld %ld\n", what, syscall(SYS_gettid), start, now(CLOCK_MONOTONIC),
         now(CLOCK_THREAD_CPUTIME_ID));
}

/* Adds up the time that interrupts take from it. Longer gaps are other programs' turns. */
KEEP void time_gaps(void) {
  long last = now(CLOCK_MONOTONIC), end = last + 2 * MS;
  for (long time; last < end; last = time) {
    long gap = (time = now(CLOCK_MONOTONIC)) - last;
    if (gap > 500 && gap < MS / 5) stolen += gap;
  }
}

/* Each pass climbs all the way out, so the stack is rebuilt some hundreds of times a second. */
KEEP void descend(int depth) {
  volatile int local = progress;
  if (depth) descend(depth - 1);
  else if (timing_gaps) time_gaps();
  else spin(1000000 + local % 7);
  AFTER_CALL();
}
KEEP void *busy(void *unused) {
  announce("busy");
  for (;; progress++) descend(28); /* with spin, busy, start_thread and clone: 33 frames */
}

KEEP void three_parts(long rounds) { spin(3 * rounds); AFTER_CALL(); }
KEEP void one_part(long rounds) { spin(rounds); AFTER_CALL(); }
KEEP void *shares(void *unused) {
  announce("shares");
  for (;;) {
    long rounds = 100000 + rand() % 100000;
    three_parts(rounds);
    one_part(rounds);
  }
}

KEEP void wait_for_work(void) { pause(); AFTER_CALL(); }
KEEP void *sleeper(void *text) {
  announce(text ? text : "sleeper");
  for (;;) wait_for_work();
}

KEEP void wait_in_variable_frame(size_t size) {
  __asm__ volatile("" : : "r"(alloca(size)) : "memory");
  syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
  AFTER_CALL();
}
KEEP void *variable_sleeper(void *unused) {
  announce("variable");
  descend(10); /* leaves old frames for the next call's space to hold */
  for (;;) wait_in_variable_frame(600);
}

static int requests[2], replies[2];
KEEP void await_request(void) {
  char byte;
  if (read(requests[0], &byte, 1) != 1) abort();
}
KEEP void *dispatcher(void *unused) {
  announce("glean.dispatcher");
  for (;;) {
    await_request();
    long start = now(CLOCK_MONOTONIC);
    burn(MS / 10);
    report("burst", start);
    if (write(replies[1], "", 1) != 1) abort();
  }
}

KEEP void *brief(void *length) {
  long start = now(CLOCK_MONOTONIC);
  name("brief");
  burn((long)length);
  report("brief", start);
  return NULL;
}

KEEP void *renamed(void *unused) {
  long start = now(CLOCK_MONOTONIC);
  name("nobody");
  burn(20 * MS);
  name("brief later");
  pthread_join(spawn(brief, MS), NULL);
  burn(20 * MS);
  report("renamed", start);
  return NULL;
}

KEEP void in_handler(int number) { for (;;) spin(1000000); }
KEEP void raise_signal(void) { raise(SIGUSR2); AFTER_CALL(); }
KEEP void *signalled(void *unused) {
  announce("signalled");
  signal(SIGUSR2, in_handler);
  raise_signal();
  AFTER_CALL();
  return NULL;
}

KEEP void *clock_reader(void *unused) {
  announce("clock");
  for (;;) now(CLOCK_MONOTONIC);
}

/* Code with no file and no unwind table, that keeps a frame pointer and calls its argument. */
KEEP void from_jit(void) { for (;;) spin(1000000); }
KEEP void *jit(void *unused) {
#ifdef __x86_64__
  static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
  static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(page, page + sizeof code);
  announce("jit");
  ((void (*)(void (*)(void)))page)(from_jit);
  AFTER_CALL();
  return NULL;
}

KEEP void *huge_frame(void *unused) {
  announce("huge");
  __asm__ volatile("" : : "r"(alloca(2 << 20)) : "memory");
  for (;;) spin(1000000);
}

KEEP void *plugin(void *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) abort();
  announce("plugin");
  ((void (*)(void))dlsym(library, "plugin_work"))();
  dlclose(library);
  return NULL;
}

/* Takes queued signals, which the kernel never merges, and makes calls that a stop would break. */
static void count(int number) { handled++; }
KEEP void *receiver(void *unused) {
  announce("receiver");
  for (;; progress++) spin(10000);
}
KEEP void *poller(void *unused) {
  int descriptor = epoll_create1(0);
  struct epoll_event event;
  announce("poller");
  for (;;) {
    spin(20000);
    if (epoll_wait(descriptor, &event, 1, 1) < 0 && errno == EINTR) interrupted++;
  }
}

static pthread_t the_receiver;

static void begin(const char *scenario) {
  if (!strcmp(scenario, "gaps")) timing_gaps = 1;
  if (!strcmp(scenario, "busy"))
    for (int left = atoi(argument) ?: 1; left--;) spawn_named(busy, 0);
  if (!strcmp(scenario, "undumpable")) prctl(PR_SET_DUMPABLE, 0);
  if (!strcmp(scenario, "shares")) spawn_named(shares, 0);
  if (!strcmp(scenario, "sleepers"))
    for (int left = atoi(argument); left--;) spawn_named(sleeper, 0);
  if (!strcmp(scenario, "named")) spawn_named(sleeper, (long)argument);
  if (!strcmp(scenario, "variable")) spawn_named(variable_sleeper, 0);
  if (!strcmp(scenario, "signalled")) spawn_named(signalled, 0);
  if (!strcmp(scenario, "clock")) spawn_named(clock_reader, 0);
  if (!strcmp(scenario, "jit")) spawn_named(jit, 0);
  if (!strcmp(scenario, "huge")) spawn_named(huge_frame, 0);
  if (!strcmp(scenario, "dispatcher")) {
    if (pipe(requests) || pipe(replies)) abort();
    spawn_named(dispatcher, 0);
  }
  if (!strcmp(scenario, "signals")) {
    signal(SIGRTMIN, count);
    the_receiver = spawn(receiver, 0);
    while (!named) usleep(100);
    spawn_named(poller, 0);
  }
}

static void act(const char *action, char *text) {
  int times = atoi(text);
  char byte;
  if (!strcmp(action, "brief"))
    for (int i = 0; i < times; i++) pthread_join(spawn(brief, (1 + i % 5) * MS), NULL);
  if (!strcmp(action, "long")) pthread_join(spawn(brief, times * MS), NULL);
  if (!strcmp(action, "rename")) pthread_join(spawn(renamed, 0), NULL);
  if (!strcmp(action, "plugin")) pthread_join(spawn(plugin, (long)text), NULL);
  if (!strcmp(action, "hold")) spawn_named(plugin, (long)strdup(text));
  if (!strcmp(action, "burst"))
    while (times-- && write(requests[1], "", 1) == 1 && read(replies[0], &byte, 1) == 1)
      usleep(5000);
  if (!strcmp(action, "fork")) {
    if (!fork()) {
      pthread_join(spawn(brief, times * MS), NULL);
      _exit(0);
    }
    wait(NULL);
  }
  if (!strcmp(action, "reuse")) { /* needs a PID namespace of its own */
    pid_t id = 500;
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (long)&id, .set_tid_size = 1};
    if (!syscall(SYS_clone3, &how, sizeof how)) {
      brief((void *)(times * MS));
      _exit(0);
    }
    wait(NULL);
  }
  if (!strcmp(action, "signal"))
    while (times--) {
      while (pthread_sigqueue(the_receiver, SIGRTMIN, (union sigval){0})) usleep(100);
      usleep(20);
    }
  if (!strcmp(action, "counts")) printf("counts %ld %ld %ld\n", stolen, handled, interrupted);
  if (!strcmp(action, "crash")) raise(SIGKILL);
}

int main(int count, char **words) {
  char line[4200], action[32], text[4096];
  setvbuf(stdout, NULL, _IOLBF, 0);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for machines with Yama */
  if (count > 2) argument = words[2];
  for (char *scenario = strtok(words[1], ","); scenario; scenario = strtok(NULL, ","))
    begin(scenario);
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    *text = 0;
    if (sscanf(line, "%31s %4095[^\n]", action, text) > 0) act(action, text);
    puts("done");
  }
  return 0;
}
