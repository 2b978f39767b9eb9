// What finding a lock's holders needs.
#include "../exports.h"

#include "open_files.h"

namespace kernlock {
namespace {

Napi::Value listOpenFiles(const Call& call) {
  Napi::Env env = call.Env();
  std::vector<os::OpenFile> files;
  if (os::listOpenFiles(integer(call[0]), &files) != kOk) return env.Undefined();
  Napi::Array list = Napi::Array::New(env);
  uint32_t count = 0;
  for (const os::OpenFile& file : files) {
    Napi::Object entry = toObject(env, file.identity);
    entry.Set("fd", number(call, file.descriptor));
    if (file.isWritable) entry.Set("isWritable", true);
    if (file.wasLocked) entry.Set("wasLocked", true);
    if (!file.formerPath.empty()) {
      napi_value path = nullptr;  // Napi::String needs a C++ runtime library.
      napi_create_string_utf8(env, file.formerPath.data(), NAPI_AUTO_LENGTH, &path);
      entry.Set("formerPath", path);
    }
    list.Set(count++, entry);
  }
  return list;
}

Napi::Value probeOtherOpeners(const Call& call) {
  return number(call, os::probeOtherOpeners(integer(call[0])));
}

}  // namespace

void exportHolders(Napi::Object exports) {
  KERNLOCK_EXPORT(listOpenFiles, nullptr);
  KERNLOCK_EXPORT(probeOtherOpeners, nullptr);
}

}  // namespace kernlock
