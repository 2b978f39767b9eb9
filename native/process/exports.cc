// What only the command needs.
#include "../exports.h"

#include "processes.h"

namespace kernlock {
namespace {

Napi::Value listProcesses(const Call& call) {
  Napi::Array rows = Napi::Array::New(call.Env());
  for (const os::ProcessRow& row : os::listProcesses(integer(call[0]))) {
    rows.Set(rows.Length(),
             toArray<int64_t>(call.Env(), {row.pid, row.parent, row.group, row.isStopped,
                                           row.isZombie, row.startedAt}));
  }
  return rows;
}

Napi::Value keepDescendants(const Call& call) {
  return number(call, os::keepDescendants(call[0].As<Napi::Boolean>()));
}

Napi::Value keptDescendants(const Call& call) { return toArray(call.Env(), os::keptDescendants()); }

Napi::Value processGroup(const Call& call) {
  return number(call, os::processGroup(integer(call[0])));
}

}  // namespace

void exportProcesses(Napi::Object exports) {
  KERNLOCK_EXPORT(listProcesses, nullptr);
  KERNLOCK_EXPORT(keepDescendants, nullptr);
  KERNLOCK_EXPORT(keptDescendants, nullptr);
  KERNLOCK_EXPORT(processGroup, nullptr);
  exportChildren(exports);
}

}  // namespace kernlock
