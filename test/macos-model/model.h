// What every part of the model shares: Darwin's constants, the table of calls, and errno.
#pragma once

#include <cerrno>
#include <cstdint>
#include <initializer_list>

// Written by constants.mjs, which looks up in Apple's headers each name given to the macros below.
#include "darwin_constants.h"

#define DARWIN(name) darwin_##name
#define DARWIN_SIZEOF(type) darwin_sizeof_##type
#define BOTH(name) \
  Constant { darwin_##name, name }

namespace model {

// Prints what the model has no rule for, and aborts.
[[noreturn, gnu::format(printf, 1, 2)]] void unmodelled(const char* format, ...);

struct Constant {
  long onDarwin, onLinux;
};
using Constants = std::initializer_list<Constant>;

// Each aborts on a value, or a bit, that is not in its table.
long toLinux(const char* what, long value, Constants table);
long toDarwin(const char* what, long value, Constants table);
long flagsToLinux(const char* what, long flags, Constants table);

// The errno that the binary reads. The model's own code uses Linux's numbers throughout.
extern thread_local int darwinErrno;
int errorToDarwin(int error);

inline int fail(int error) {
  darwinErrno = errorToDarwin(error);
  return -1;
}

// Passes on the result of a Linux call that gives -1 and sets errno.
template <class Result>
Result checked(Result result) {
  return result == -1 ? fail(errno) : result;
}

// One symbol of libSystem: a function, a lambda that captures nothing, or a variable's address.
struct Call {
  template <class Target>
  Call(const char* name, Target target) : name(name), address(reinterpret_cast<void*>(+target)) {}
  const char* name;
  void* address;
};

// Defining one of these offers its calls to the loader.
struct Calls {
  Calls(std::initializer_list<Call> calls);
};

// Null if no table has the name.
void* findCall(const char* name);

// Apple passes variadic arguments on the stack, where Linux looks for the ninth. So a variadic call
// pads its fixed parameters to eight registers with these, and takes the next as a `long`.
using Register = long;

}  // namespace model
