#include "signals.h"

#include <pthread.h>

#include <atomic>
#include <csignal>

#include "../loader/image.h"
#include "../model.h"

namespace model {
namespace {

using Handler = void (*)(int);
using DarwinSignals = uint32_t;  // Signal n is bit n - 1.

struct DarwinAction {
  Handler handler;
  DarwinSignals mask;
  int flags;
};
static_assert(sizeof(DarwinAction) == DARWIN_SIZEOF(sigaction));

// Linux has no SIGEMT or SIGINFO. Two signals that Darwin lacks stand in for them.
// clang-format off
const Constants kSignals = {
    BOTH(SIGHUP), BOTH(SIGINT), BOTH(SIGQUIT), BOTH(SIGILL), BOTH(SIGTRAP), BOTH(SIGABRT),
    BOTH(SIGFPE), BOTH(SIGKILL), BOTH(SIGBUS), BOTH(SIGSEGV), BOTH(SIGSYS), BOTH(SIGPIPE),
    BOTH(SIGALRM), BOTH(SIGTERM), BOTH(SIGURG), BOTH(SIGSTOP), BOTH(SIGTSTP), BOTH(SIGCONT),
    BOTH(SIGCHLD), BOTH(SIGTTIN), BOTH(SIGTTOU), BOTH(SIGIO), BOTH(SIGXCPU), BOTH(SIGXFSZ),
    BOTH(SIGVTALRM), BOTH(SIGPROF), BOTH(SIGWINCH), BOTH(SIGUSR1), BOTH(SIGUSR2),
    {DARWIN(SIGEMT), SIGSTKFLT}, {DARWIN(SIGINFO), SIGPWR}};
// clang-format on

const Constants kActionFlags = {BOTH(SA_NOCLDSTOP), BOTH(SA_NODEFER), BOTH(SA_ONSTACK),
                                BOTH(SA_RESETHAND), BOTH(SA_RESTART), BOTH(SA_SIGINFO)};

// The binary's handlers, by Linux's number.
std::atomic<Handler> handlers[NSIG];

void callHandler(int signal) { handlers[signal].load()(signalToDarwin(signal)); }

int signalToLinux(int signal) { return signal == 0 ? 0 : toLinux("signal", signal, kSignals); }

DarwinSignals bitOf(Constant signal) { return 1U << (signal.onDarwin - 1); }

sigset_t setToLinux(DarwinSignals signals) {
  sigset_t set;
  sigemptyset(&set);
  for (Constant signal : kSignals) {
    if (signals & bitOf(signal)) sigaddset(&set, signal.onLinux);
  }
  return set;
}

DarwinSignals setToDarwin(const sigset_t& set) {
  DarwinSignals signals = 0;
  for (Constant signal : kSignals) {
    if (sigismember(&set, signal.onLinux)) signals |= bitOf(signal);
  }
  return signals;
}

DarwinAction actionToDarwin(int signal, const struct sigaction& action) {
  Handler handler = action.sa_handler == callHandler ? handlers[signal].load() : action.sa_handler;
  int flags = 0;
  for (Constant flag : kActionFlags) {
    if (action.sa_flags & flag.onLinux) flags |= flag.onDarwin;
  }
  return {handler, setToDarwin(action.sa_mask), flags};
}

int install(int signal, const DarwinAction& wanted) {
  struct sigaction action = {};
  action.sa_handler = wanted.handler;
  action.sa_mask = setToLinux(wanted.mask);
  action.sa_flags = flagsToLinux("sigaction flags", wanted.flags, kActionFlags);
  // Any other handler is SIG_DFL, SIG_IGN, or one of Node's that is being put back.
  if (imageAt(reinterpret_cast<void*>(wanted.handler))) {
    if (action.sa_flags & SA_SIGINFO) unmodelled("a handler with SA_SIGINFO");
    handlers[signal] = wanted.handler;
    action.sa_handler = callHandler;
  }
  return checked(sigaction(signal, &action, nullptr));
}

// XNU's sigaction refuses the two that can't be caught, even when it is only asked about them.
int changeAction(int darwinSignal, const DarwinAction* wanted, DarwinAction* before) {
  if (darwinSignal <= 0 || darwinSignal >= DARWIN(NSIG)) return fail(EINVAL);
  int signal = signalToLinux(darwinSignal);
  if (signal == SIGKILL || signal == SIGSTOP) return fail(EINVAL);
  struct sigaction current;
  sigaction(signal, nullptr, &current);
  DarwinAction replaced = actionToDarwin(signal, current);
  int result = wanted ? install(signal, *wanted) : 0;
  if (before) *before = replaced;
  return result;
}

Handler changeHandler(int signal, Handler handler) {
  DarwinAction wanted = {handler, 0, DARWIN(SA_RESTART)}, before;
  return changeAction(signal, &wanted, &before) < 0 ? SIG_ERR : before.handler;
}

int changeMask(int how, const DarwinSignals* wanted, DarwinSignals* before) {
  sigset_t set = setToLinux(wanted ? *wanted : 0), replaced;
  int change = wanted ? toLinux("change of signal mask", how,
                                {BOTH(SIG_BLOCK), BOTH(SIG_UNBLOCK), BOTH(SIG_SETMASK)})
                      : SIG_BLOCK;
  pthread_sigmask(change, &set, &replaced);
  if (before) *before = setToDarwin(replaced);
  return 0;
}

const Calls calls = {
    {"sigaction", changeAction},
    {"signal", changeHandler},
    {"pthread_sigmask", changeMask},
    // XNU's changes the mask of every thread (set_procsigmask). The model's changes the caller's.
    {"sigprocmask", changeMask},
    {"kill", [](int pid, int signal) { return checked(kill(pid, signalToLinux(signal))); }},
    {"raise", [](int signal) { return checked(raise(signalToLinux(signal))); }},
    {"pthread_kill",
     [](pthread_t thread, int signal) {
       return errorToDarwin(pthread_kill(thread, signalToLinux(signal)));
     }},
};

}  // namespace

int signalToDarwin(int signal) { return toDarwin("signal", signal, kSignals); }

}  // namespace model
