/* An ITT collector that writes what arrives to $ITT_LOG, a tab-separated line for each call.
 * Intel's static part loads it from $INTEL_LIBITTNOTIFY64 and finds these functions by name,
 * given INTEL_ITTNOTIFY_GROUPS=all. Build with -DNO_MARKERS or -DNO_CLOCKS for a lesser one. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef struct { u64 d1, d2, d3; } id;
typedef struct { u64 frequency, base; } clock_info;
typedef struct { int flags; const char *name; } domain;

static FILE *out;

__attribute__((constructor)) static void loaded(void) {
  out = fopen(getenv("ITT_LOG"), "ae");
  setlinebuf(out);
  fprintf(out, "loaded\t%d\n", getpid());
}

/* Without this, a collector counts as one from before there were tasks. */
const char *__itt_api_version(void) { return "test"; }

domain *__itt_domain_create(const char *name) {
  domain *made = calloc(1, 64);
  *made = (domain){1, strdup(name)};
  return made;
}

char *__itt_string_handle_create(const char *text) { return strdup(text); }

void __itt_thread_set_name(const char *name) { fprintf(out, "thread\t%d\t%s\n", gettid(), name); }

#ifndef NO_CLOCKS
clock_info *__itt_clock_domain_create(void (*describe)(clock_info *, void *), void *data) {
  clock_info *made = calloc(1, 64);
  struct timespec now;
  describe(made, data);
  clock_gettime(CLOCK_MONOTONIC, &now);
  fprintf(out, "clock\t%llu\t%llu\t%llu\n", made->frequency, made->base,
          now.tv_sec * 1000000000ULL + now.tv_nsec);
  return made;
}
#endif

void __itt_task_begin_overlapped_ex(domain *in, clock_info *clock, u64 time, id task, id parent,
                                    char *name) {
  fprintf(out, "begin\t%d\t%llu\t%llu\t%s\t%s\n", gettid(), time, task.d1, in->name, name);
}

void __itt_task_end_overlapped_ex(domain *in, clock_info *clock, u64 time, id task) {
  fprintf(out, "end\t%d\t%llu\t%llu\n", gettid(), time, task.d1);
}

#ifndef NO_MARKERS
void __itt_marker_ex(domain *in, clock_info *clock, u64 time, id marker, char *name, int scope) {
  fprintf(out, "instant\t%d\t%llu\t%s\n", gettid(), time, name);
}
#endif
