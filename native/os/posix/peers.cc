// What a lock needs to know of the processes that wait for it.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#ifdef __APPLE__
#include <libproc.h>
#include <sys/proc.h>
#endif

#include "../os.h"

namespace kernlock::os {

int processId() { return getpid(); }

#if defined(__linux__)

uint64_t pidNamespace() {
  static std::atomic<uint64_t> known;
  struct stat facts;
  if (known == 0) known = stat("/proc/self/ns/pid", &facts) == 0 ? facts.st_ino : 1;
  return known;
}

bool isStopped(int pid) {
  char text[128] = {};
  snprintf(text, sizeof text, "/proc/%d/stat", pid);
  int file = ::open(text, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  ssize_t length = read(file, text, sizeof text - 4);
  ::close(file);
  // The state follows the program's name, which is in brackets.
  const char* nameEnd = length > 0 ? strrchr(text, ')') : nullptr;
  return nameEnd && nameEnd[2] == 'T';
}

#else

uint64_t pidNamespace() { return 0; }

bool isStopped([[maybe_unused]] int pid) {
#ifdef __APPLE__
  proc_bsdshortinfo facts;
  return proc_pidinfo(pid, PROC_PIDT_SHORTBSDINFO, 0, &facts, sizeof facts) > 0 &&
         facts.pbsi_status == SSTOP;
#else
  return false;
#endif
}

#endif

}  // namespace kernlock::os
