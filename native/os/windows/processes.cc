#include "result.h"

namespace kernlock::os {
namespace {

constexpr DWORD kMostListed = 16384;

// This process is in the job, so its descendants are born into it. Only the command sets it.
HANDLE job = nullptr;

}  // namespace

Status keepDescendants(bool keep) {
  if (!job) {
    HANDLE made = CreateJobObjectW(nullptr, nullptr);
    if (!made) return lastStatus();
    Status status = statusOf(AssignProcessToJobObject(made, GetCurrentProcess()));
    if (status != kOk) {
      CloseHandle(made);
      return status;
    }
    job = made;
  }
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {};
  limits.BasicLimitInformation.LimitFlags = keep ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0;
  return statusOf(
      SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits));
}

std::vector<int> keptDescendants() {
  if (!job) return {};  // A null handle would list whichever job this process was started in.
  std::vector<ULONG_PTR> space(kMostListed);
  auto* list = reinterpret_cast<JOBOBJECT_BASIC_PROCESS_ID_LIST*>(space.data());
  QueryInformationJobObject(job, JobObjectBasicProcessIdList, list, kMostListed * sizeof(ULONG_PTR),
                            nullptr);
  const ULONG_PTR* ids = list->ProcessIdList;
  std::vector<int> pids;
  for (DWORD i = 0; i < list->NumberOfProcessIdsInList; i++) {
    if (ids[i] != GetCurrentProcessId()) pids.push_back(static_cast<int>(ids[i]));
  }
  return pids;
}

void reapOrphans(const std::vector<int>&) {}

int processGroup(int) { return -1; }

Status execute(char* const*, const std::vector<int>&) { return -ENOSYS; }

}  // namespace kernlock::os
