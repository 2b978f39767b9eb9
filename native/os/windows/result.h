#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "../os.h"

namespace kernlock::os {

inline HANDLE handleOf(File file) { return reinterpret_cast<HANDLE>(file); }

// The last error, as the errno that Node would give it.
inline Status lastStatus() {
  switch (GetLastError()) {
    case ERROR_LOCK_VIOLATION:
      return kBusy;
    case ERROR_OPERATION_ABORTED:
      return -EINTR;
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
      return -ENOENT;
    case ERROR_DIRECTORY:
      return -ENOTDIR;
    case ERROR_ACCESS_DENIED:
      return -EACCES;
    case ERROR_WRITE_PROTECT:
      return -EROFS;
    case ERROR_SHARING_VIOLATION:
      return -EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return -EEXIST;
    case ERROR_INVALID_HANDLE:
      return -EBADF;
    case ERROR_INVALID_LOCK_RANGE:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER:
      return -EINVAL;
    case ERROR_FILENAME_EXCED_RANGE:
      return -ENAMETOOLONG;
    case ERROR_CANT_RESOLVE_FILENAME:
      return -ELOOP;
    case ERROR_DISK_FULL:
      return -ENOSPC;
    case ERROR_TOO_MANY_OPEN_FILES:
      return -EMFILE;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_NO_SYSTEM_RESOURCES:
      return -ENOMEM;
    case ERROR_INVALID_FUNCTION:
    case ERROR_NOT_SUPPORTED:
      return -ENOTSUP;
    default:
      return -EIO;
  }
}

inline Status statusOf(BOOL succeeded) { return succeeded ? kOk : lastStatus(); }

}  // namespace kernlock::os
