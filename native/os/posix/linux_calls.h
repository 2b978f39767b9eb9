// The numbers of system calls that are newer than the oldest headers that kernlock builds with.
// A kernel that lacks one answers ENOSYS, as it does to -1.
#pragma once

#include <sys/syscall.h>

#if defined(__x86_64__) && !defined(__ILP32__)
#define KERNLOCK_CALL(x64, arm64) x64
#elif defined(__aarch64__)
#define KERNLOCK_CALL(x64, arm64) arm64
#else
#define KERNLOCK_CALL(x64, arm64) -1
#endif

#ifndef SYS_renameat2
#define SYS_renameat2 KERNLOCK_CALL(316, 276)
#endif
#ifndef SYS_statx
#define SYS_statx KERNLOCK_CALL(332, 291)
#endif

// On 32-bit systems, musl has renamed the call that takes its times as `long`.
#if !defined(SYS_timer_settime) && defined(SYS_timer_settime32)
#define SYS_timer_settime SYS_timer_settime32
#endif
