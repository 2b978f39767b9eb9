// floor FOLDER MILLISECONDS kept|lone|descriptor
// Prints the microseconds that kernlock's own system calls cost for one take and release: with the
// descriptors kept open, 2 ms after the last with nothing open, or on a descriptor. FOLDER's parent
// serves as the high folder.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char folderPath[4096], highPath[4096], path[4200];
static int file, folder, high;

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

static int openAndIdentify(const char* name) {
  struct stat found;
  int descriptor = check(open(name, O_RDONLY));
  check(fstat(descriptor, &found));
  return descriptor;
}

static void openAll(void) {
  file = openAndIdentify(path);
  folder = openAndIdentify(folderPath);
  for (const char* slash = path; slash; slash = strchr(slash + 1, '/')) {
    char part[4200];
    struct statx found;
    snprintf(part, slash - path + 2, "%s", path);
    check(statx(AT_FDCWD, part, AT_SYMLINK_NOFOLLOW, STATX_MODE, &found));
  }
  high = openAndIdentify(highPath);
}

static void onBothGuards(int command, short type) {
  for (int i = 0; i < 2; i++) {
    struct flock range = {.l_type = type, .l_start = 4096, .l_len = 1};
    check(fcntl(i ? high : folder, command, &range));
  }
}

static void kept(void) {
  struct stat found;
  check(flock(file, LOCK_EX | LOCK_NB));
  check(stat(folderPath, &found));
  check(fstatat(folder, "lock", &found, AT_SYMLINK_NOFOLLOW));
  onBothGuards(F_OFD_SETLK, F_RDLCK);
  onBothGuards(F_OFD_GETLK, F_WRLCK);
  onBothGuards(F_OFD_SETLK, F_UNLCK);
  check(flock(file, LOCK_UN));
}

static void descriptor(void) {
  for (int i = 0; i < 2; i++) {
    struct statx found;
    check(statx(file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found));
    check(flock(file, i ? LOCK_UN : LOCK_EX | LOCK_NB));
  }
}

static int compare(const void* one, const void* other) {
  return *(const double*)one < *(const double*)other ? -1 : 1;
}

static double medianAlone(void) {
  double samples[41];
  for (int i = 0; i < 41; i++) {
    usleep(2000);
    double start = now();
    openAll();
    kept();
    close(file);
    close(folder);
    close(high);
    samples[i] = now() - start;
  }
  qsort(samples, 41, sizeof *samples, compare);
  return samples[20];
}

static double meanInLoop(void (*takeAndRelease)(void), double milliseconds) {
  openAll();
  long locks = 0;
  double start = now();
  for (; locks % 64 != 0 || now() < start + milliseconds * 1e3; locks++) takeAndRelease();
  return (now() - start) / locks;
}

// In a process with threads, as Node is, each call on a descriptor costs more.
static void* idle(void* nothing) {
  pause();
  return nothing;
}

int main(int count, char** words) {
  pthread_t thread;
  if (count != 4 || pthread_create(&thread, NULL, idle, NULL) != 0) return 64;
  snprintf(folderPath, sizeof folderPath, "%s", words[1]);
  snprintf(highPath, sizeof highPath, "%s", words[1]);
  *strrchr(highPath, '/') = '\0';
  snprintf(path, sizeof path, "%s/lock", folderPath);
  void (*looped)(void) = strcmp(words[3], "kept") == 0 ? kept : descriptor;
  printf("%f\n",
         strcmp(words[3], "lone") == 0 ? medianAlone() : meanInLoop(looped, atof(words[2])));
}
