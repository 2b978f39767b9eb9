// Preloaded into a test's process. Off the main thread, the close of a removed directory waits for
// a byte from the test, or for the test to hang up.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FROM_TEST = 3 };

static int isRemovedDirectory(int fd) {
  struct stat file;
  return fstat(fd, &file) == 0 && S_ISDIR(file.st_mode) && file.st_nlink == 0;
}

int close(int fd) {
  if (syscall(SYS_gettid) != getpid() && isRemovedDirectory(fd)) {
    char byte;
    while (read(FROM_TEST, &byte, 1) < 0 && errno == EINTR) continue;
  }
  return syscall(SYS_close, fd);
}
