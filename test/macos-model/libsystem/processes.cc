// The caller's own ids, its children, and exec.
#include <sys/wait.h>
#include <unistd.h>

#include "../model.h"
#include "signals.h"

namespace model {
namespace {

struct DarwinSiginfo {
  int32_t signal, error, code, pid;
  uint32_t user;
  int32_t status;
  uint64_t rest[10];
};
static_assert(sizeof(DarwinSiginfo) == DARWIN_SIZEOF(__siginfo));

// waitid_nocancel. It tests for stopped children with WSTOPPED, which the kernel's headers define
// as 0177, so any option asks for them. With no child to report it leaves the answer untouched.
int waitForChange(int idType, id_t id, DarwinSiginfo* out, int options) {
  auto which = static_cast<idtype_t>(toLinux("waitid type", idType, {BOTH(P_ALL), BOTH(P_PID)}));
  int how = flagsToLinux("waitid options", options, {BOTH(WEXITED), BOTH(WNOHANG), BOTH(WNOWAIT)});
  siginfo_t child = {};
  if (waitid(which, id, &child, how | WSTOPPED) < 0) return fail(errno);
  if (child.si_pid == 0) return 0;
  *out = {};
  out->signal = DARWIN(SIGCHLD);
  out->code = toDarwin("si_code", child.si_code,
                       {BOTH(CLD_EXITED), BOTH(CLD_KILLED), BOTH(CLD_DUMPED), BOTH(CLD_STOPPED)});
  out->pid = child.si_pid;
  out->status = child.si_code == CLD_EXITED ? child.si_status : signalToDarwin(child.si_status);
  return 0;
}

// wait4_nocancel reports a stopped child only with WUNTRACED.
int waitForEnd(int pid, int* out, int options) {
  int status;
  int child = waitpid(pid, &status, flagsToLinux("waitpid options", options, {BOTH(WNOHANG)}));
  if (child > 0 && out) {
    *out = WIFSIGNALED(status) ? WCOREDUMP(status) | signalToDarwin(WTERMSIG(status)) : status;
  }
  return checked(child);
}

const Calls calls = {
    {"getpid", getpid},
    {"getppid", getppid},
    {"getuid", getuid},
    {"geteuid", geteuid},
    {"getpgid", [](int pid) { return checked(getpgid(pid)); }},
    {"getsid", [](int pid) { return checked(getsid(pid)); }},
    {"_NSGetEnviron", [] { return &environ; }},
    {"setpgid", [](int pid, int group) { return checked(setpgid(pid, group)); }},
    {"tcgetpgrp", [](int terminal) { return checked(tcgetpgrp(terminal)); }},
    {"pipe", [](int* ends) { return checked(pipe(ends)); }},
    {"fork", [] { return checked(fork()); }},
    {"_exit", [](int code) { _exit(code); }},
    {"waitid", waitForChange},
    {"waitpid", waitForEnd},
    {"execvp", [](const char* file, char** words) { return checked(execvp(file, words)); }},
    {"execve", [](const char* path, char** words,
                  char** variables) { return checked(execve(path, words, variables)); }},
};

}  // namespace
}  // namespace model
