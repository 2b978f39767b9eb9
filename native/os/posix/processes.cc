#include "../../process/processes.h"

#include <unistd.h>

#include <algorithm>

#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifdef __APPLE__
#include <libproc.h>
#include <sys/proc.h>
#endif

#include "result.h"

namespace kernlock::os {

#ifdef __APPLE__
namespace {

// The argument 1 finds zombies too.
template <typename Info>
bool describe(int pid, int flavour, Info* info) {
  return proc_pidinfo(pid, flavour, 1, info, sizeof *info) == sizeof *info;
}

std::vector<int> allPids() {
  for (size_t room = 1024;; room *= 4) {
    std::vector<int> pids(room);
    size_t count = std::max(0, proc_listallpids(pids.data(), static_cast<int>(room * sizeof(int))));
    if (count < room) return {pids.data(), pids.data() + count};
  }
}

}  // namespace

std::vector<ProcessRow> listProcesses(int only) {
  std::vector<ProcessRow> rows;
  for (int pid : only ? std::vector<int>{only} : allPids()) {
    proc_bsdshortinfo info;
    if (!describe(pid, PROC_PIDT_SHORTBSDINFO, &info)) continue;
    proc_bsdinfo full;  // Refused for another user's process.
    Microseconds startedAt = describe(pid, PROC_PIDTBSDINFO, &full)
                                 ? full.pbi_start_tvsec * 1'000'000 + full.pbi_start_tvusec
                                 : 0;
    rows.push_back({pid, static_cast<int>(info.pbsi_ppid), static_cast<int>(info.pbsi_pgid),
                    info.pbsi_status == SSTOP, info.pbsi_status == SZOMB, startedAt});
  }
  return rows;
}
#else
std::vector<ProcessRow> listProcesses(int) { return {}; }
#endif

Status keepDescendants([[maybe_unused]] bool keep) {
#ifdef __linux__
  return statusOf(prctl(PR_SET_CHILD_SUBREAPER, keep ? 1UL : 0UL, 0UL, 0UL, 0UL));
#else
  return -ENOTSUP;
#endif
}

std::vector<int> keptDescendants() { return {}; }

int processGroup(int pid) { return getpgid(pid); }

}  // namespace kernlock::os
