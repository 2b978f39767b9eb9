// The N-API surface. lib/core/native.ts states each function's contract, and is its only caller.
#include <napi.h>

#include "descriptor_lock.h"
#include "path_lock.h"
#include "slot.h"

namespace kernlock {
namespace {

using Call = Napi::CallbackInfo;

void announce(Napi::Env env, Napi::Function onDone, std::nullptr_t*, void* ticket) {
  if (env == nullptr) return;
  onDone.Call({Napi::Number::New(env, static_cast<uint32_t>(reinterpret_cast<uintptr_t>(ticket)))});
}

using Announcer = Napi::TypedThreadSafeFunction<std::nullptr_t, void, announce>;

// What one JavaScript thread owns. A lock's id is its index in `slots`.
struct Instance {
  std::vector<Slot*> slots;
  std::vector<int> freeIds;
  Announcer announcer;
  os::Condition finished;
  Text text;  // Reused, to spare an allocation for each lock.

  int add(Lock* lock) {
    if (freeIds.empty()) {
      freeIds.push_back(static_cast<int>(slots.size()));
      slots.push_back(nullptr);
    }
    int id = freeIds.back();
    freeIds.pop_back();
    slots[id] = new Slot(lock);
    return id;
  }
};

Instance& instanceOf(const Call& call) { return *static_cast<Instance*>(call.Data()); }
int integer(Napi::Value value) { return value.As<Napi::Number>().Int32Value(); }
Slot& slotOf(const Call& call) { return *instanceOf(call).slots[integer(call[0])]; }

// Napi::Number knows only doubles, which cost V8 a conversion.
Napi::Value number(const Call& call, int value) {
  napi_value result = nullptr;
  napi_create_int32(call.Env(), value, &result);
  return {call.Env(), result};
}

// In a Worker that is being terminated any N-API call may fail, so this tolerates that.
const Text& readText(Napi::Value value, Text* text) {
  size_t length = 0;
  napi_get_value_string_utf16(value.Env(), value, nullptr, 0, &length);
  text->resize(length * 3 + 1);
  napi_get_value_string_utf8(value.Env(), value, text->data(), text->size(), &length);
  text->resize(length + 1);
  return *text;
}

int64_t offset(Napi::Value value) {
  bool lossless;
  return value.IsNumber() ? value.As<Napi::Number>().Int64Value()
                          : value.As<Napi::BigInt>().Int64Value(&lossless);
}

Order orderOf(const Call& call, bool mayHang) {
  return {static_cast<Action>(integer(call[1])), static_cast<Mode>(integer(call[2])), mayHang};
}

std::vector<int> integers(Napi::Value value) {
  Napi::Int32Array array = value.As<Napi::Int32Array>();
  return {array.Data(), array.Data() + array.ElementLength()};
}

template <typename Number>
Napi::Array toArray(Napi::Env env, const std::vector<Number>& numbers) {
  Napi::Array array = Napi::Array::New(env);
  for (uint32_t i = 0; i < numbers.size(); i++) array.Set(i, static_cast<double>(numbers[i]));
  return array;
}

// Locks

Napi::Value aim(const Call& call) {
  Instance& instance = instanceOf(call);
  int id = integer(call[0]);
  if (id < 0) id = instance.add(new PathLock);
  static_cast<PathLock&>(instance.slots[id]->lock())
      .aim(readText(call[1], &instance.text), integer(call[2]), integer(call[3]));
  return number(call, id);
}

Napi::Value adopt(const Call& call) {
  os::File copy;
  Status status = os::duplicate(os::borrow(integer(call[0])), &copy);
  if (status != kOk) return number(call, status);
  os::Range range = {offset(call[1]), offset(call[2])};
  return number(call, instanceOf(call).add(new DescriptorLock(copy, range)));
}

Napi::Value runOnDescriptor(const Call& call) {
  os::File file = os::borrow(integer(call[0]));
  if (!os::isKnownLocal(file)) return number(call, kNeedsThread);
  os::Range range = {offset(call[3]), offset(call[4])};
  return number(call, lockDescriptor(file, range, orderOf(call, false)));
}

Napi::Value run(const Call& call) {
  return number(call, slotOf(call).runHere(orderOf(call, false)));
}

void notify(void* context, uint32_t ticket) {
  auto* instance = static_cast<Instance*>(context);
  instance->finished.notify();
  if (ticket == 0) return;
  instance->announcer.NonBlockingCall(reinterpret_cast<void*>(static_cast<uintptr_t>(ticket)));
}

Napi::Value start(const Call& call) {
  Slot::Listener listener = {notify, call.Data(), static_cast<uint32_t>(integer(call[3]))};
  return number(call, slotOf(call).start(orderOf(call, true), listener));
}

Napi::Value result(const Call& call) {
  Slot& slot = slotOf(call);
  double milliseconds = call[1].As<Napi::Number>().DoubleValue();
  if (slot.result() == kRunning && milliseconds != 0) {
    os::Exclusive exclusive;
    auto limit =
        milliseconds < 0 ? os::kForever : static_cast<os::Microseconds>(milliseconds * 1e3);
    if (slot.result() == kRunning) instanceOf(call).finished.wait(exclusive, limit);
  }
  return number(call, slot.result());
}

void cancel(const Call& call) { slotOf(call).cancel(call[1].As<Napi::Boolean>()); }

void abandon(const Call& call) {
  Instance& instance = instanceOf(call);
  int id = integer(call[0]);
  instance.slots[id]->abandon();
  instance.slots[id] = nullptr;
  instance.freeIds.push_back(id);
}

Napi::Value blocker(const Call& call) {
  const std::vector<Slot*>& slots = instanceOf(call).slots;
  Slot& slot = slotOf(call);
  bool orAwaits = call[1].As<Napi::Boolean>();
  os::Exclusive exclusive;
  for (size_t id = 0; id < slots.size(); id++) {
    if (slots[id] && slot.isBlockedBy(exclusive, *slots[id], orAwaits)) return number(call, id);
  }
  return number(call, -1);
}

Napi::Value isLocal(const Call& call) {
  return Napi::Boolean::New(call.Env(), slotOf(call).lock().isLocal());
}

Napi::Value identity(const Call& call) {
  const os::Identity& identity = slotOf(call).lock().identity();
  Napi::Object facts = Napi::Object::New(call.Env());
  facts.Set("dev", Napi::BigInt::New(call.Env(), identity.device));
  facts.Set("ino", Napi::BigInt::New(call.Env(), identity.inode));
  return facts;
}

Napi::Value descriptors(const Call& call) {
  return toArray(call.Env(), slotOf(call).lock().files());
}

// Held locks outlive garbage collection, but not their Worker.
void closeInstance(Instance* instance) {
  for (Slot*& slot : instance->slots) {
    if (slot) slot->abandon();
    slot = nullptr;
  }
  // A thread that has just delivered a result may still be in notify().
  os::Exclusive exclusive;
  delete instance;
}

void listen(const Call& call) {
  Instance& instance = instanceOf(call);
  Napi::Env env = call.Env();
  instance.announcer = Announcer::New(env, call[0].As<Napi::Function>(), "kernlock", 0, 1);
  if (env.IsExceptionPending()) return;
  instance.announcer.Unref(env);
  // Hooks run last to first, so this one stops the threads before the announcer is freed.
  env.AddCleanupHook(closeInstance, &instance);
}

void keepAlive(const Call& call) {
  Announcer& announcer = instanceOf(call).announcer;
  call[0].As<Napi::Boolean>() ? announcer.Ref(call.Env()) : announcer.Unref(call.Env());
}

// The bridge

Napi::Value keepFresh(const Call& call) {
  int descriptor = integer(call[1]);
  return number(call,
                slotOf(call).keepFresh(descriptor < 0 ? os::kNoFile : os::borrow(descriptor)));
}

Napi::Value renameWithoutReplacing(const Call& call) {
  Text to;
  const Text& from = readText(call[0], &instanceOf(call).text);
  return number(call, os::renameWithoutReplacing(from.data(), readText(call[1], &to).data()));
}

// The command

Napi::Value keepDescendants(const Call& call) {
  return number(call, os::keepDescendants(call[0].As<Napi::Boolean>()));
}

Napi::Value keptDescendants(const Call& call) { return toArray(call.Env(), os::keptDescendants()); }

void reapOrphans(const Call& call) { os::reapOrphans(integers(call[0])); }

Napi::Value processGroup(const Call& call) {
  return number(call, os::processGroup(integer(call[0])));
}

Napi::Value execute(const Call& call) {
  Text words;
  readText(call[0], &words);
  std::vector<char*> arguments = {words.data()};
  for (size_t i = 0; i + 1 < words.size(); i++) {
    if (words[i] == '\0') arguments.push_back(&words[i + 1]);
  }
  arguments.push_back(nullptr);
  return number(call, os::execute(arguments.data(), integers(call[1])));
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  auto* instance = new Instance;
#define EXPORT(name) exports.Set(#name, Napi::Function::New<name>(env, #name, instance))
  EXPORT(aim);
  EXPORT(adopt);
  EXPORT(runOnDescriptor);
  EXPORT(run);
  EXPORT(start);
  EXPORT(result);
  EXPORT(cancel);
  EXPORT(abandon);
  EXPORT(blocker);
  EXPORT(isLocal);
  EXPORT(identity);
  EXPORT(descriptors);
  EXPORT(listen);
  EXPORT(keepAlive);
  EXPORT(keepFresh);
  EXPORT(renameWithoutReplacing);
  EXPORT(keepDescendants);
  EXPORT(keptDescendants);
  EXPORT(reapOrphans);
  EXPORT(processGroup);
  EXPORT(execute);
#undef EXPORT
  return exports;
}

}  // namespace

NODE_API_MODULE(kernlock, initialize)

}  // namespace kernlock
