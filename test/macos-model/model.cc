#include "model.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

namespace model {
namespace {

// Never freed: the binary's threads run on while the process exits.
std::map<std::string_view, void*>& allCalls() {
  static auto* calls = new std::map<std::string_view, void*>;
  return *calls;
}

}  // namespace

thread_local int darwinErrno;

void unmodelled(const char* format, ...) {
  char what[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  fprintf(stderr, "macOS model: not modelled: %s\n", what);
  abort();
}

long toLinux(const char* what, long value, Constants table) {
  for (Constant constant : table) {
    if (constant.onDarwin == value) return constant.onLinux;
  }
  unmodelled("%s %ld", what, value);
}

long toDarwin(const char* what, long value, Constants table) {
  for (Constant constant : table) {
    if (constant.onLinux == value) return constant.onDarwin;
  }
  unmodelled("Linux's %s %ld", what, value);
}

long flagsToLinux(const char* what, long flags, Constants table) {
  long translated = 0;
  for (Constant flag : table) {
    if ((flags & flag.onDarwin) != flag.onDarwin) continue;
    flags &= ~flag.onDarwin;
    translated |= flag.onLinux;
  }
  if (flags != 0) unmodelled("%s %#lx", what, flags);
  return translated;
}

int errorToDarwin(int error) {
  return error == 0 ? 0 : toDarwin("errno", error, {DARWIN_AND_LINUX_ERRORS});
}

Calls::Calls(std::initializer_list<Call> calls) {
  for (const Call& call : calls) allCalls()[call.name] = call.address;
}

void* findCall(const char* name) {
  auto found = allCalls().find(name);
  return found == allCalls().end() ? nullptr : found->second;
}

}  // namespace model
