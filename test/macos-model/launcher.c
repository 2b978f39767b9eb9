// The `node` that the tests start: the real one, with the preload. An argument, unlike
// NODE_OPTIONS, reaches a process whose environment was cleared, and leaves a job's as it was.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** words) {
  char* extended[count + 2];
  extended[0] = words[0];
  extended[1] = "--require=" MODEL_FOLDER "/preload.cjs";
  memcpy(extended + 2, words + 1, count * sizeof *words);
  execv(REAL_NODE, extended);
  perror(REAL_NODE);
  return 127;
}
