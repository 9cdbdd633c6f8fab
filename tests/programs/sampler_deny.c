/* `sampler_deny CALLS COMMAND...` runs a command under a seccomp filter, as a container would.
   CALLS names what to refuse, "perf" and "ptrace"; with "kill", a refused call is fatal. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
  unsigned refusal = strstr(words[1], "kill") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, strstr(words[1], "perf") ? SYS_perf_event_open : ~0u, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, strstr(words[1], "ptrace") ? SYS_ptrace : ~0u, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, refusal),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
    execvp(words[2], words + 2);
  perror("sampler_deny");
  return 127;
}
