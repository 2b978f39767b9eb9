// What only `updateFile` needs.
#include "../exports.h"

namespace kernlock {
namespace {

Napi::Value copyAccessList(const Call& call) {
  return number(call, os::copyAccessList(text(call[0]).data(), os::borrow(integer(call[1]))));
}

}  // namespace

void exportUpdates(Napi::Object exports) { KERNLOCK_EXPORT(copyAccessList, nullptr); }

}  // namespace kernlock
