/* exact_calls KIND: prints "ready", and after a line of input makes 100 calls that a signal would
   cut short, with some computing between them. Then it prints how many came back wrong. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { CALLS = 100, SIZE = 1 << 20 };
static char ours[4 * SIZE], theirs[SIZE];
static int ends[2];
static _Atomic int wrong;

static void *send_all(void *unused) {
  for (int i = 0; i < CALLS; i++) wrong += send(ends[1], theirs, SIZE, 0) != SIZE;
  shutdown(ends[1], SHUT_WR);
  return NULL;
}

static void *drain(void *unused) {
  while (read(ends[0], theirs, SIZE) > 0) {}
  return NULL;
}

static void forbid_restarts(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  wrong += prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) != 0;
}

int main(int count, char **words) {
  const char kind = words[1][0];
  pthread_t helper;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for machines with Yama */
  puts("ready");
  fflush(stdout);
  getchar();
  if (kind == 'z') ends[0] = open("/dev/zero", O_RDONLY);
  if (kind == 's' && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) pthread_create(&helper, 0, send_all, 0);
  if (kind == 'p' && !pipe(ends)) pthread_create(&helper, 0, drain, 0);
  if (kind == 'f') forbid_restarts();
  for (int i = 0; i < CALLS; i++) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2000; clock() < end;) /* 50 ms of CPU in all */
      for (volatile int round = 0; round < 30000; round++) {}
    if (kind == 'z') wrong += read(ends[0], ours, sizeof ours) != sizeof ours;
    if (kind == 's') wrong += recv(ends[0], ours, SIZE, MSG_WAITALL) != SIZE;
    if (kind == 'p') wrong += write(ends[1], ours, SIZE) != SIZE;
    if (kind == 'r') wrong += getrandom(ours, SIZE / 4, 0) != SIZE / 4;
    if (kind == 'f') wrong += usleep(300) != 0;
  }
  printf("%d wrong\n", wrong);
}
