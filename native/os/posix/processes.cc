#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "result.h"

namespace kernlock::os {

Status keepDescendants([[maybe_unused]] bool keep) {
#ifdef __linux__
  return statusOf(prctl(PR_SET_CHILD_SUBREAPER, keep ? 1UL : 0UL, 0UL, 0UL, 0UL));
#else
  return -ENOTSUP;
#endif
}

std::vector<int> keptDescendants() { return {}; }

void reapOrphans(const std::vector<int>& own) {
  for (;;) {
    siginfo_t ended = {};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid == 0) return;
    if (std::count(own.begin(), own.end(), ended.si_pid)) return;
    waitpid(ended.si_pid, nullptr, WNOHANG);
  }
}

int processGroup(int pid) { return getpgid(pid); }

Status execute(char* const* arguments, const std::vector<int>& descriptors) {
  for (int descriptor : descriptors) fcntl(descriptor, F_SETFD, 0);
  // Node ignores these two, and that would outlast the exec.
  signal(SIGPIPE, SIG_DFL);
  signal(SIGXFSZ, SIG_DFL);
  return statusOf(execvp(arguments[0], arguments));
}

}  // namespace kernlock::os
