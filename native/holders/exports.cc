// What finding a lock's holders needs.
#include "../exports.h"

#include <cstring>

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

Napi::Value findExisting(const Call& call) {
  Text paths = text(call[0]);
  uint32_t found = 0, bit = 1;
  for (size_t at = 0; at < paths.size(); at += strlen(&paths[at]) + 1, bit <<= 1) {
    os::Identity identity;
    if (os::identify(&paths[at], false, &identity) == kOk) found |= bit;
  }
  return number(call, static_cast<int>(found));
}

}  // namespace

void exportHolders(Napi::Object exports) {
  KERNLOCK_EXPORT(findExisting, nullptr);
  KERNLOCK_EXPORT(listOpenFiles, nullptr);
  KERNLOCK_EXPORT(probeOtherOpeners, nullptr);
}

}  // namespace kernlock
