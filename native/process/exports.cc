// What only the command needs.
#include "../exports.h"

#include "processes.h"

namespace kernlock {
namespace {

std::vector<int> integers(Napi::Value value) {
  Napi::Int32Array array = value.As<Napi::Int32Array>();
  return {array.Data(), array.Data() + array.ElementLength()};
}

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

void reapOrphans(const Call& call) { os::reapOrphans(integers(call[0])); }

Napi::Value processGroup(const Call& call) {
  return number(call, os::processGroup(integer(call[0])));
}

Napi::Value execute(const Call& call) {
  Text words = text(call[0]);
  std::vector<char*> arguments = {words.data()};
  for (size_t i = 0; i + 1 < words.size(); i++) {
    if (words[i] == '\0') arguments.push_back(&words[i + 1]);
  }
  arguments.push_back(nullptr);
  return number(call, os::execute(arguments.data(), integers(call[1])));
}

}  // namespace

void exportProcesses(Napi::Object exports) {
  KERNLOCK_EXPORT(listProcesses, nullptr);
  KERNLOCK_EXPORT(keepDescendants, nullptr);
  KERNLOCK_EXPORT(keptDescendants, nullptr);
  KERNLOCK_EXPORT(reapOrphans, nullptr);
  KERNLOCK_EXPORT(processGroup, nullptr);
  KERNLOCK_EXPORT(execute, nullptr);
}

}  // namespace kernlock
