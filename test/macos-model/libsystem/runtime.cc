// Memory, strings, clocks, and what the compiler and dyld provide.
#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

#include "../loader/image.h"
#include "../model.h"

namespace model {
namespace {

uintptr_t stackGuard = 0x5AFE'57AC'C0DE'0000;

// For a function that is the same on both systems, and sets no errno that a caller would read.
Call fromLinux(const char* name) { return {name, dlsym(RTLD_DEFAULT, name)}; }

int readClock(int clock, timespec* time) {
  clockid_t id = toLinux("clock", clock, {BOTH(CLOCK_MONOTONIC), BOTH(CLOCK_REALTIME)});
  if (clock_gettime(id, time) < 0) return fail(errno);
  time->tv_nsec -= time->tv_nsec % 1000;  // Both clocks count whole microseconds.
  return 0;
}

// Dl_info is the same on both systems.
int describeAddress(const void* address, Dl_info* out) {
  const Image* image = imageAt(address);
  if (!image) unmodelled("dladdr outside the binary");
  *out = {image->path.c_str(), image->base, nullptr, nullptr};
  return 1;
}

const void* openLoadedImage(const char* path, int flags) {
  if (!path || !(flags & DARWIN(RTLD_NOLOAD))) unmodelled("dlopen without RTLD_NOLOAD");
  return imageNamed(path);
}

const Calls calls = {
    fromLinux("abort"),
    fromLinux("bzero"),
    fromLinux("calloc"),
    fromLinux("free"),
    fromLinux("malloc"),
    fromLinux("memchr"),
    fromLinux("memcmp"),
    fromLinux("memcpy"),
    fromLinux("memmove"),
    fromLinux("memset"),
    fromLinux("realloc"),
    fromLinux("strchr"),
    fromLinux("strcmp"),
    fromLinux("strcpy"),
    fromLinux("strlen"),
    fromLinux("strncmp"),
    fromLinux("strnlen"),
    fromLinux("strrchr"),
    fromLinux("strstr"),
    fromLinux("time"),
    fromLinux("__stack_chk_fail"),
    {"__stack_chk_guard", &stackGuard},
    {"__chkstk_darwin", [] {}},  // It touches a large frame's pages, which Linux does not need.
    {"__error", [] { return &darwinErrno; }},
    {"dyld_stub_binder", [] { unmodelled("a lazy bind"); }},
    {"dladdr", describeAddress},
    {"dlopen", openLoadedImage},
    {"clock_gettime", readClock},
    {"nanosleep", [](timespec* time, timespec* left) { return checked(nanosleep(time, left)); }},
};

}  // namespace
}  // namespace model
