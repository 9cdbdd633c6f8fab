/* spinner TEXT MS: adds TEXT to the file `turns`, and spins for that much CPU time.
   An interpreter's own start and exit would vary by more than the tests allow. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int count, char **words) {
  clock_t end = clock() + atol(words[2]) * (CLOCKS_PER_SEC / 1000);
  FILE *turns = fopen("turns", "a");
  fputs(words[1], turns);
  fclose(turns);
  while (clock() < end)
    for (volatile int i = 0; i < 10000; i++) continue;
  return 0;
}
