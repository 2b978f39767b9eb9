#include "name_guard.h"

#include <algorithm>
#include <cstring>

namespace kernlock {
namespace {

constexpr int kBytesPerName = 4;

// The top 60 bits of FNV-1a. Every version of kernlock must agree on this: see docs/formats.md.
int64_t offsetOf(const char* name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (; *name; name++) hash = (hash ^ static_cast<unsigned char>(*name)) * 0x100000001B3;
  return static_cast<int64_t>(hash >> 4) * kBytesPerName;
}

bool opens(const Text& directoryPath) {
  os::File directory;
  if (os::openDirectory(directoryPath.data(), &directory) != kOk) return false;
  os::close(directory);
  return true;
}

}  // namespace

Status NameGuard::add(const char* path, size_t split) {
  if (count_ == names_.size()) names_.emplace_back();
  Name& name = names_[count_];
  Text& known = name.directoryPath;
  bool isOpen = name.directory != os::kNoFile;
  if (!isOpen || known.size() != split + 1 || memcmp(known.data(), path, split) != 0) {
    if (isOpen) os::close(name.directory);
    known.assign(path, path + split);
    known.push_back('\0');
    Status status = os::openDirectory(known.data(), &name.directory);
    if (status == -EACCES || status == -EPERM || status == -ENOTSUP) {
      passedOver_.push_back(known);
      return kOk;
    }
    if (status == kOk) status = os::identify(name.directory, &name.directoryIdentity);
    if (status != kOk) return status;
    name.local = os::isLocal(name.directory, name.directoryIdentity);
  }
  name.offset = offsetOf(path + split);
  // A name that is here twice would conflict with itself.
  for (size_t i = 0; i < count_; i++) {
    if (key(i) == key(count_)) return kOk;
  }
  count_++;
  return kOk;
}

void NameGuard::forget() {
  count_ = 0;
  passedOver_.clear();
}

void NameGuard::close() {
  markWaiting(false);
  for (const Name& name : names_) {
    if (name.directory != os::kNoFile) os::close(name.directory);
  }
  names_.clear();
  forget();
}

bool NameGuard::isCurrent() const {
  for (size_t i = 0; i < count_; i++) {
    const Name& name = names_[i];
    // Opening a directory makes an NFS client ask the server again about the names in it.
    if (!name.local) opens(name.directoryPath);
    os::Identity atPath;
    if (os::identify(name.directoryPath.data(), true, &atPath) != kOk) return false;
    if (!(atPath == name.directoryIdentity)) return false;
  }
  return std::none_of(passedOver_.begin(), passedOver_.end(), opens);
}

bool NameGuard::isLocal() const {
  for (size_t i = 0; i < count_; i++) {
    if (!names_[i].local) return false;
  }
  return true;
}

// Mark first, then look: of two that come at once, at least one sees the other.
bool NameGuard::claim(Mode mode) {
  os::Range own = {mode == Mode::kShared ? kReader : kWriter, 1};
  mark(own, Mode::kShared);
  if (!conflicts(mode)) return true;
  mark(own, Mode::kUnlock);
  return false;
}

void NameGuard::release() {
  for (size_t i = 0; i < count_; i++) os::lockRange(directory(i), {0, 0}, Mode::kUnlock, false);
}

void NameGuard::markWaiting(bool waiting) {
  if (waiting != waiting_) mark({kWaiter, 1}, waiting ? Mode::kShared : Mode::kUnlock);
  waiting_ = waiting;
}

bool NameGuard::conflicts(Mode mode) const {
  return isMarked(kWriter, mode == Mode::kShared ? 1 : 2);
}

uint64_t NameGuard::key(size_t index) const {
  const Name& name = names_[index];
  const os::Identity& directory = name.directoryIdentity;
  return name.offset ^ (directory.inode * 0x9E3779B97F4A7C15 + directory.device);
}

void NameGuard::mark(os::Range bytes, Mode mode) {
  for (size_t i = 0; i < count_; i++) {
    os::lockRange(directory(i), {names_[i].offset + bytes.start, bytes.length}, mode, false);
  }
}

bool NameGuard::isMarked(Byte first, int count) const {
  for (size_t i = 0; i < count_; i++) {
    os::Range found;
    if (os::probeRange(directory(i), {names_[i].offset + first, count}, &found) != kBusyShared) {
      continue;
    }
    // A wider lock is another program's, on the directory itself.
    if (found.length > 0 && found.length <= kBytesPerName) return true;
  }
  return false;
}

}  // namespace kernlock
