// floor FOLDER MILLISECONDS reopen|keep
// Prints the microseconds that the system calls of one guarded take and release cost.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int check(int result) {
  if (result >= 0) return result;
  perror("floor");
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void guard(int directory, int command, short type) {
  struct flock range = {.l_type = type, .l_start = 4096, .l_len = 1};
  check(fcntl(directory, command, &range));
}

int main(int count, char** words) {
  if (count != 4) return 64;
  char path[4096];
  snprintf(path, sizeof path, "%s/lock", words[1]);
  int reopen = strcmp(words[3], "reopen") == 0, file = -1, directory = -1;
  struct stat found;
  long locks = 0;
  double start = now(), end = start + atof(words[2]) * 1e3;
  for (; locks % 64 != 0 || now() < end; locks++) {
    if (file < 0) {
      file = check(open(path, O_RDONLY | O_CREAT, 0666));
      check(fstat(file, &found));
      directory = check(open(words[1], O_RDONLY | O_DIRECTORY));
      check(fstat(directory, &found));
    }
    check(flock(file, LOCK_EX | LOCK_NB));
    check(stat(words[1], &found));
    check(fstatat(directory, "lock", &found, AT_SYMLINK_NOFOLLOW));
    guard(directory, F_OFD_SETLK, F_RDLCK);
    guard(directory, F_OFD_GETLK, F_WRLCK);
    guard(directory, F_OFD_SETLK, F_UNLCK);
    check(flock(file, LOCK_UN));
    if (reopen) {
      close(directory);
      close(file);
      file = -1;
    }
  }
  printf("%f\n", (now() - start) / locks);
}
