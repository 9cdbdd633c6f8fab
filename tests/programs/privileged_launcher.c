/* Installed setuid, as a Snap's launcher is. It waits for a line of input, drops its privilege,
   and runs its arguments. With none, it keeps its privilege, works for a while, and ends. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **words) {
  if (geteuid() == getuid()) return 2;
  if (count == 1) {
    while (clock() < CLOCKS_PER_SEC / 5) {}
    return 0;
  }
  for (char byte = 0; byte != '\n' && read(0, &byte, 1) == 1;) {}
  if (setuid(getuid())) return 3;
  execv(words[1], words + 1);
  return 4;
}
