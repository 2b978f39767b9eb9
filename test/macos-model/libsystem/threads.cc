// Each of Darwin's pthread types starts with a signature. Linux's object lies behind that.
#include <pthread.h>
#include <sched.h>

#include <ctime>

#include "../model.h"

namespace model {
namespace {

template <class Inner, long kSignature, size_t kDarwinSize>
struct Signed {
  long signature;
  Inner inner;

  Inner* get() {
    static_assert(sizeof(Signed) <= kDarwinSize);
    if (signature != kSignature) unmodelled("a pthread object with signature %#lx", signature);
    return &inner;
  }
  void set(Inner value) { *this = {kSignature, value}; }
};

using Mutex = Signed<pthread_mutex_t, DARWIN(_PTHREAD_MUTEX_SIG_init),
                     DARWIN_SIZEOF(_opaque_pthread_mutex_t)>;
using Once =
    Signed<pthread_once_t, DARWIN(_PTHREAD_ONCE_SIG_init), DARWIN_SIZEOF(_opaque_pthread_once_t)>;
// Linux's condition is too large to lie inside Darwin's.
using Condition =
    Signed<pthread_cond_t*, DARWIN(_PTHREAD_COND_SIG_init), DARWIN_SIZEOF(_opaque_pthread_cond_t)>;
static_assert(sizeof(pthread_attr_t) <= DARWIN_SIZEOF(_opaque_pthread_attr_t));

constexpr size_t kPageBytes = 16384;

pthread_cond_t* innerOf(Condition* condition) {
  if (!*condition->get()) unmodelled("PTHREAD_COND_INITIALIZER");
  return *condition->get();
}

int waitAtMost(Condition* condition, Mutex* mutex, const timespec* duration) {
  timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  long nanoseconds = deadline.tv_nsec + duration->tv_nsec;
  deadline.tv_sec += duration->tv_sec + nanoseconds / 1'000'000'000;
  deadline.tv_nsec = nanoseconds % 1'000'000'000;
  return errorToDarwin(
      pthread_cond_clockwait(innerOf(condition), mutex->get(), CLOCK_MONOTONIC, &deadline));
}

int setStackSize(pthread_attr_t* attributes, size_t size) {
  if (size % kPageBytes != 0) return errorToDarwin(EINVAL);
  return errorToDarwin(pthread_attr_setstacksize(attributes, size));
}

int setDetachState(pthread_attr_t* attributes, int state) {
  return errorToDarwin(pthread_attr_setdetachstate(
      attributes, toLinux("detach state", state, {BOTH(PTHREAD_CREATE_DETACHED)})));
}

const Calls calls = {
    {"pthread_mutex_lock",
     [](Mutex* mutex) { return errorToDarwin(pthread_mutex_lock(mutex->get())); }},
    {"pthread_mutex_unlock",
     [](Mutex* mutex) { return errorToDarwin(pthread_mutex_unlock(mutex->get())); }},
    {"pthread_once", [](Once* once, void (*body)()) { return pthread_once(once->get(), body); }},

    // No call that sets an attribute of a condition is modelled, so there is nothing to keep.
    {"pthread_condattr_init", [](void*) { return 0; }},
    {"pthread_condattr_destroy", [](void*) { return 0; }},
    {"pthread_cond_init",
     [](Condition* condition, void*) {
       condition->set(new pthread_cond_t);
       return pthread_cond_init(innerOf(condition), nullptr);
     }},
    {"pthread_cond_destroy",
     [](Condition* condition) {
       pthread_cond_destroy(innerOf(condition));
       delete innerOf(condition);
       condition->signature = 0;
       return 0;
     }},
    {"pthread_cond_signal",
     [](Condition* condition) { return pthread_cond_signal(innerOf(condition)); }},
    {"pthread_cond_broadcast",
     [](Condition* condition) { return pthread_cond_broadcast(innerOf(condition)); }},
    {"pthread_cond_wait",
     [](Condition* condition, Mutex* mutex) {
       return errorToDarwin(pthread_cond_wait(innerOf(condition), mutex->get()));
     }},
    {"pthread_cond_timedwait_relative_np", waitAtMost},

    {"pthread_attr_init", pthread_attr_init},
    {"pthread_attr_destroy", pthread_attr_destroy},
    {"pthread_attr_setstacksize", setStackSize},
    {"pthread_attr_setdetachstate", setDetachState},
    {"pthread_create",
     [](pthread_t* thread, pthread_attr_t* attributes, void* (*body)(void*), void* argument) {
       return errorToDarwin(pthread_create(thread, attributes, body, argument));
     }},
    {"pthread_self", pthread_self},
    {"sched_yield", sched_yield},
};

}  // namespace
}  // namespace model
