#include "guard.h"

#include <algorithm>
#include <cstring>

namespace kernlock {
namespace {

// A name has a byte for writers, one for readers and one for waiters.
constexpr int64_t kBytesPerName = 4, kWaiterByte = 2;
// A path has a block for writers and one for readers. In each, a mount namespace has two bytes:
// one for marks that all heed, and one for marks that only it does.
constexpr int64_t kNamespaces = 4096, kBytesPerBlock = 2 * kNamespaces;
constexpr int64_t kFirstPathByte = int64_t{1} << 62;
constexpr int kPathBits = 47;

int64_t nameOffset(Hash hash) { return static_cast<int64_t>(hash.value >> 4) * kBytesPerName; }
int64_t pathOffset(Hash hash) { return kFirstPathByte + hash.top(kPathBits) * 2 * kBytesPerBlock; }

Text folderOf(const char* path, size_t split) {
  Text folder(path, path + split + 1);
  folder.back() = '\0';
  return folder;
}

bool opens(const Text& folderPath) {
  os::File folder;
  if (os::openDirectory(folderPath.data(), &folder) != kOk) return false;
  os::close(folder);
  return true;
}

// A query reports only one lock, so this asks again on either side of one that `isWanted` refuses.
template <typename Test>
bool findMark(os::File folder, int64_t first, int64_t last, const Test& isWanted) {
  for (os::Range found; first <= last; first = found.start + found.length) {
    if (os::probeRange(folder, {first, last - first + 1}, &found) != kBusyShared) return false;
    // A wider lock is another program's, on the folder itself.
    if (found.length < 1 || found.length > kBytesPerName) return false;
    if (isWanted(found.start) || findMark(folder, first, found.start - 1, isWanted)) return true;
    if (found.start > last - found.length) return false;
  }
  return false;
}

}  // namespace

Status Guard::addName(const char* path, size_t split) {
  return add(folderOf(path, split), Hash().with(path + split, path + strlen(path)), Mark::kName);
}

Status Guard::addPath(const char* path, size_t split, const os::Identity& file) {
  Text folder = folderOf(path, split);
  if (folder != routed_) route_ = findRoute(folder);
  routed_.swap(folder);
  for (const Route::Leg& leg : route_.legs) {
    // In the high folder itself, the name's mark says it all.
    if (leg.rest.value == Hash().value) continue;
    Mark::Kind kind = leg.isForOwnNamespace ? Mark::kPathInNamespace : Mark::kPath;
    Status status = add(leg.highFolder, leg.rest.with(path + split, path + strlen(path)), kind);
    if (status != kOk) return status;
  }
  if (!file.hasOtherNames || route_.legs.empty()) return kOk;
  return add(route_.legs[0].highFolder, Hash().with(file.device).with(file.inode), Mark::kPath);
}

Status Guard::addForOwnProcess(const os::Identity& file) {
  return add({'/', '\0'}, Hash().with(file.device).with(file.inode).with(os::processId()),
             Mark::kPath);
}

Status Guard::add(const Text& folderPath, Hash hash, Mark::Kind kind) {
  Mark mark = {0, hash, kind};
  while (mark.folder < folders_.size() && folders_[mark.folder].path != folderPath) mark.folder++;
  Status status = mark.folder < folders_.size() ? kOk : open(folderPath);
  if (status == -EACCES || status == -EPERM || status == -ENOTSUP) {
    passedOver_.push_back(folderPath);
    return kOk;
  }
  if (status != kOk || folders_[mark.folder].identity == locked_) return status;
  folders_[mark.folder].isUsed = true;
  folders_[mark.folder].holdsName |= kind == Mark::kName;
  // A mark that is here twice would conflict with itself.
  auto isSame = [&](const Mark& other) { return keyOf(other) == keyOf(mark); };
  if (std::none_of(marks_.begin(), marks_.end(), isSame)) marks_.push_back(mark);
  return kOk;
}

Status Guard::open(const Text& folderPath) {
  Folder folder = {folderPath, os::kNoFile, {}, false, false, false};
  Status status = os::openDirectory(folderPath.data(), &folder.file);
  if (status == kOk) status = os::identify(folder.file, &folder.identity);
  if (status == kOk) {
    folder.isLocal = os::isLocal(folder.file, folder.identity);
    folders_.push_back(folder);
  } else if (folder.file != os::kNoFile) {
    os::close(folder.file);
  }
  return status;
}

void Guard::forget(const os::Identity& locked) {
  locked_ = locked;
  marks_.clear();
  passedOver_.clear();
  for (size_t i = folders_.size(); i-- > 0;) {
    bool wasUsed = folders_[i].isUsed;
    folders_[i].isUsed = folders_[i].holdsName = false;
    if (wasUsed) continue;
    os::close(folders_[i].file);
    folders_.erase(folders_.begin() + static_cast<ptrdiff_t>(i));
  }
}

void Guard::close() {
  markWaiting(Mode::kUnlock);
  for (Folder& folder : folders_) folder.isUsed = false;
  forget();
  routed_.clear();
}

bool Guard::isCurrent() const {
  for (const Folder& folder : folders_) {
    if (!folder.holdsName) continue;
    // Opening a directory makes an NFS client ask the server again about the names in it.
    if (!folder.isLocal) opens(folder.path);
    os::Identity atPath;
    if (os::identify(folder.path.data(), true, &atPath) != kOk) return false;
    if (!(atPath == folder.identity)) return false;
  }
  return std::none_of(passedOver_.begin(), passedOver_.end(), opens);
}

bool Guard::isLocal() const {
  auto isLocal = [](const Folder& folder) { return folder.isLocal; };
  return std::all_of(folders_.begin(), folders_.end(), isLocal);
}

// Mark first, then look: of two that come at once, at least one sees the other.
bool Guard::claim(Mode mode) {
  markHeld(mode, Mode::kShared);
  if (!conflicts(mode)) return true;
  markHeld(mode, Mode::kUnlock);
  return false;
}

void Guard::release() {
  for (const Folder& folder : folders_) {
    if (folder.isUsed) os::lockRange(folder.file, {0, 0}, Mode::kUnlock, false);
  }
}

bool Guard::conflicts(Mode mode) const {
  int64_t kinds = mode == Mode::kShared ? 1 : 2;
  return std::any_of(marks_.begin(), marks_.end(), [&](const Mark& mark) {
    bool isName = mark.kind == Mark::kName;
    int64_t first = isName ? nameOffset(mark.hash) : pathOffset(mark.hash);
    int64_t own = ownByte(mark, Mode::kExclusive);
    auto isHeeded = [&](int64_t byte) {
      return isName || (byte % 2 == 0 && own % 2 == 0) ||
             byte % kBytesPerBlock / 2 == own % kBytesPerBlock / 2;
    };
    return findMark(fileOf(mark), first, first + kinds * (isName ? 1 : kBytesPerBlock) - 1,
                    isHeeded);
  });
}

void Guard::markWaiting(Mode mode) {
  if (isWaiting() == (mode != Mode::kUnlock)) return;
  if (mode != Mode::kUnlock) waiter_ = Waiter::create(mode);
  Mode change = mode == Mode::kUnlock ? mode : Mode::kShared;
  for (const Mark& mark : marks_) {
    os::lockRange(fileOf(mark), {Waiter::firstByte(mark.hash) + waiter_.number, 1}, change, false);
    if (mark.kind != Mark::kName) continue;
    os::lockRange(fileOf(mark), {nameOffset(mark.hash) + kWaiterByte, 1}, change, false);
  }
  if (mode == Mode::kUnlock) waiter_ = {};
}

template <typename Test>
Waiter Guard::findWaiter(Mode mode, const Test& isWanted) const {
  os::Range numbers = Waiter::numbersOf(mode);
  for (const Mark& mark : marks_) {
    if (mark.kind == Mark::kPathInNamespace) continue;
    int64_t base = Waiter::firstByte(mark.hash), first = base + numbers.start;
    Waiter waiter;
    auto test = [&](int64_t byte) { return isWanted(waiter = {byte - base}); };
    if (findMark(fileOf(mark), first, first + (numbers.length - 1), test)) return waiter;
  }
  return {};
}

Waiter Guard::readyWaiter(Mode mode) const {
  return findWaiter(mode, [](Waiter waiter) { return !waiter.isPaused(); });
}

std::vector<Waiter> Guard::waiters(Mode mode) const {
  std::vector<Waiter> found;
  findWaiter(mode, [&](Waiter waiter) {
    if (!std::count(found.begin(), found.end(), waiter)) found.push_back(waiter);
    return found.size() >= Waiter::kMostListed;
  });
  return found;
}

std::vector<Guard::Byte> Guard::heldBytes() const {
  std::vector<Byte> bytes;
  for (const Mark& mark : marks_) {
    for (Mode mode : {Mode::kExclusive, Mode::kShared}) {
      bytes.push_back({folders_[mark.folder].identity, ownByte(mark, mode)});
    }
  }
  return bytes;
}

std::vector<uint64_t> Guard::keys() const {
  std::vector<uint64_t> keys;
  keys.reserve(marks_.size());
  for (const Mark& mark : marks_) keys.push_back(keyOf(mark));
  return keys;
}

std::vector<os::File> Guard::files() const {
  std::vector<os::File> files;
  for (const Folder& folder : folders_) {
    if (folder.isUsed) files.push_back(folder.file);
  }
  return files;
}

// Equal for equal text in one folder, however that is spelled.
uint64_t Guard::keyOf(const Mark& mark) const {
  const os::Identity& folder = folders_[mark.folder].identity;
  return mark.hash.with(folder.device).with(folder.inode).value + (mark.kind == Mark::kName);
}

int64_t Guard::ownByte(const Mark& mark, Mode mode) const {
  bool isReader = mode == Mode::kShared;
  if (mark.kind == Mark::kName) return nameOffset(mark.hash) + isReader;
  auto lane = static_cast<int64_t>(route_.mountNamespace % kNamespaces);
  return pathOffset(mark.hash) + isReader * kBytesPerBlock + lane * 2 +
         (mark.kind == Mark::kPathInNamespace);
}

void Guard::markHeld(Mode held, Mode change) {
  for (const Mark& mark : marks_) {
    os::lockRange(fileOf(mark), {ownByte(mark, held), 1}, change, false);
  }
}

}  // namespace kernlock
