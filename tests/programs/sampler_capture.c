/* Prints its own registers, stack and mappings, and the C library's backtrace of the same moment.
   Built for aarch64 and run under qemu-user, where there are no perf events and no ptrace. */
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, noipa))

static unsigned long registers[33];
static unsigned char copy[1 << 16], *top;
static const char *scenario;

KEEP void capture(void) {
  void *frames[100];
  int depth = backtrace(frames, 100);
  __asm__ volatile(
      "stp x19, x20, [%0, 152]; stp x21, x22, [%0, 168]; stp x23, x24, [%0, 184];"
      "stp x25, x26, [%0, 200]; stp x27, x28, [%0, 216]; stp x29, x30, [%0, 232];"
      "mov x9, sp; adr x10, .; stp x9, x10, [%0, 248]"
      : : "r"(registers) : "x9", "x10", "memory");
  size_t size = top - (unsigned char *)registers[31];
  memcpy(copy, (void *)registers[31], size);
  for (int i = 0; i < 33; i++) printf("%lx ", registers[i]);
  puts("");
  for (int i = 0; i < depth; i++) printf("%lx ", (unsigned long)frames[i]);
  puts("");
  for (size_t i = 0; i < size; i++) printf("%02x", copy[i]);
  puts("");
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int byte; (byte = getc(maps)) != EOF;) putchar(byte);
  exit(0);
}

KEEP int compare(const void *first, const void *second) {
  capture();
  return 0;
}
KEEP void handler(int number) {
  capture();
  __asm__ volatile("");
}
KEEP void faulting_leaf(volatile int *nowhere) { *nowhere = 1; }

KEEP void descend(int depth) {
  int pair[2] = {2, 1};
  __asm__ volatile("" : : "r"(alloca(16 * depth + 16)) : "memory");
  if (depth) descend(depth - 1);
  else if (!strcmp(scenario, "signal")) faulting_leaf(NULL);
  else qsort(pair, 2, sizeof *pair, compare);
  __asm__ volatile("");
}

int main(int count, char **words) {
  top = (unsigned char *)words;
  scenario = words[1];
  signal(SIGSEGV, handler);
  descend(5);
  return 1;
}
