// What each folder needs to offer its functions to JavaScript. lib/system/ is their only caller,
// and states their contracts.
#pragma once

#include <napi.h>

#include "os/os.h"

#define KERNLOCK_EXPORT(name, data) offer(exports, #name, asCallback<name>, data)

namespace kernlock {

using Call = Napi::CallbackInfo;

template <Napi::Value (*function)(const Call&)>
napi_value asCallback(napi_env env, napi_callback_info info) {
  return function(Call(env, info));
}

template <void (*function)(const Call&)>
napi_value asCallback(napi_env env, napi_callback_info info) {
  function(Call(env, info));
  return nullptr;
}

// Napi::Function::New would repeat this, with its error handling, for each function.
inline void offer(Napi::Object exports, const char* name, napi_callback callback, void* data) {
  napi_value function = nullptr;
  napi_create_function(exports.Env(), name, NAPI_AUTO_LENGTH, callback, data, &function);
  napi_set_named_property(exports.Env(), exports, name, function);
}

void exportLocks(Napi::Object exports);
void exportHolders(Napi::Object exports);
void exportLegacy(Napi::Object exports);
void exportClosing(Napi::Object exports);
void exportProcesses(Napi::Object exports);
void exportUpdates(Napi::Object exports);
void exportChildren(Napi::Object exports);

// Every lock reads several, and Napi::Number's own checks take longer than the reading.
inline int integer(Napi::Value value) {
  int32_t result = 0;
  napi_get_value_int32(value.Env(), value, &result);
  return result;
}

// Napi::Number knows only doubles, which cost V8 a conversion.
inline Napi::Value number(const Call& call, int value) {
  napi_value result = nullptr;
  napi_create_int32(call.Env(), value, &result);
  return {call.Env(), result};
}

// In a Worker that is being terminated any N-API call may fail, so this tolerates that.
inline Text text(Napi::Value value) {
  char start[512];
  start[0] = '\0';
  size_t length = 0;
  napi_get_value_string_utf8(value.Env(), value, start, sizeof start, &length);
  // It stops before a character that doesn't fit, which may have four bytes.
  if (length + 4 < sizeof start) return Text(start, start + length + 1);
  napi_get_value_string_utf8(value.Env(), value, nullptr, 0, &length);
  Text bytes(length + 1);
  napi_get_value_string_utf8(value.Env(), value, bytes.data(), bytes.size(), &length);
  return bytes;
}

inline Napi::Object toObject(Napi::Env env, const os::Identity& identity) {
  Napi::Object facts = Napi::Object::New(env);
  facts.Set("dev", Napi::BigInt::New(env, identity.device));
  facts.Set("ino", Napi::BigInt::New(env, identity.inode));
  return facts;
}

template <typename Number>
Napi::Array toArray(Napi::Env env, const std::vector<Number>& numbers) {
  Napi::Array array = Napi::Array::New(env);
  for (uint32_t i = 0; i < numbers.size(); i++) array.Set(i, static_cast<double>(numbers[i]));
  return array;
}

}  // namespace kernlock
