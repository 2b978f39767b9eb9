// What only `updateFile` needs: Linux's ACLs. lib/system/addon.ts has the contracts.
#include "../exports.h"

#ifdef __linux__
#include <sys/xattr.h>

#include "../os/posix/result.h"

namespace kernlock {
namespace {

constexpr const char* kName = "system.posix_acl_access";

struct Bytes {
  void* start = nullptr;
  size_t length = 0;
};

Bytes bytes(Napi::Value buffer) {
  Bytes found;
  napi_get_buffer_info(buffer.Env(), buffer, &found.start, &found.length);
  return found;
}

Napi::Value readAccessList(const Call& call) {
  Bytes list = bytes(call[1]);
  ssize_t length = getxattr(text(call[0]).data(), kName, list.start, list.length);
  return number(call, length >= 0 ? static_cast<int>(length) : errno == ENODATA ? 0 : -errno);
}

Napi::Value writeAccessList(const Call& call) {
  Bytes list = bytes(call[1]);
  int file = integer(call[0]);
  if (list.length > 0)
    return number(call, os::statusOf(fsetxattr(file, kName, list.start, list.length, 0)));
  // Removing needs the owner's rights even where there is nothing to remove.
  bool hasList = fgetxattr(file, kName, nullptr, 0) > 0;
  return number(call, hasList ? os::statusOf(fremovexattr(file, kName)) : kOk);
}

}  // namespace

void exportUpdates(Napi::Object exports) {
  KERNLOCK_EXPORT(readAccessList, nullptr);
  KERNLOCK_EXPORT(writeAccessList, nullptr);
}

}  // namespace kernlock

#else

void kernlock::exportUpdates(Napi::Object) {}

#endif
