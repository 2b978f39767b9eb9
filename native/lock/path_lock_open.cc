// Finding the file that a path names, and each name that leads to it.
#include <cstring>

#include "path_lock.h"

namespace kernlock {
namespace {

constexpr os::Microseconds kLeasePoll = 1000;
constexpr int kMostReopens = 3;

// The length of the directory part, with its slash.
size_t splitOf(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash ? slash - path + 1 : 0;
}

Text withLowerCaseName(Text path) {
  for (size_t i = splitOf(path.data()); i < path.size(); i++) {
    if (path[i] >= 'A' && path[i] <= 'Z') path[i] += 'a' - 'A';
  }
  return path;
}

// Empty unless the path is a symbolic link.
Text targetOf(const Text& path) {
  Text target;
  os::readLink(path.data(), &target);
  return target;
}

}  // namespace

void PathLock::aim(Text paths, unsigned opening, size_t anchor) {
  closeFile();
  paths_.swap(paths);
  opening_ = opening;
  anchor_ = anchor;
  local_ = onSmb_ = false;
  access_ = opening & kWritable ? Access::kWrite : Access::kRead;
}

Status PathLock::open(Request request) {
  if (file_ != os::kNoFile) return kOk;
  Status status = openFile(request);
  if (mayBeDeletedOnSmb(status)) status = reopenOnSmb(request, status);
  // The open has asked for a lease back, such as an NFS client's delegation. Until that is
  // returned, the client's locks are known only to itself.
  for (; status == -EAGAIN; status = openFile(request)) {
    if (!request.mayHang()) return kNeedsThread;
    if (cancelled) return kCancelled;
    os::sleep(kLeasePoll);
  }
  if (status == kOk) status = os::identify(file_, &identity_);
  if (status == kOk && identity_.isDirectory && !(opening_ & kMayBeDirectory)) status = -EISDIR;
  if (status == kOk) {
    status = guardNames();
    if (status == -ENOENT) status = kUnsettled;
  }
  if (status == kOk) {
    learnVolume();
    local_ &= guard_.isLocal();
    if (!local_ && !request.mayHang()) status = kNeedsThread;
  }
  if (status == kOk && onSmb_ && os::smb::kLocksBelongToProcess) {
    status = guard_.addForOwnProcess(identity_);
  }
  if (status != kOk) closeFile();
  return status;
}

// What a deleted file can do to an open on SMB. Samba answers EACCES if the file is replaced during
// the open, and EINVAL if the client still takes the name for a deleted file that it has open.
bool PathLock::mayBeDeletedOnSmb(Status opened) const {
  os::Identity found;
  if (opened == -EINVAL) return os::identify(path(), true, &found) == kOk;
  return opened == -EACCES || opened == kUnsettled ||
         (opened == -ENOENT && !(opening_ & kMustExist));
}

// SMB keeps a deleted file until its last holder closes it. Until then its name can be neither
// opened nor created, and the client may go on thinking so for a second.
Status PathLock::reopenOnSmb(Request request, Status status) {
  Text folder(path(), path() + splitOf(path()));
  folder.push_back('\0');
  bool isAlwaysDenied = true;
  for (int tries = 0; mayBeDeletedOnSmb(status); tries++) {
    if (!os::smb::refresh(folder.data(), path())) break;
    if (!request.mayHang()) return kNeedsThread;
    onSmb_ = true;
    isAlwaysDenied &= status == -EACCES;
    if (tries == kMostReopens) return isAlwaysDenied ? status : kBusy;
    status = openFile(request);
  }
  return status;
}

// Creating comes second: in a sticky directory, O_CREAT can fail on another user's file.
Status PathLock::openFile(Request request) {
  unsigned write = access_ == Access::kWrite ? unsigned{os::kWrite} : 0;
  Status status = os::open(path(), write, &file_);
  isLink_ = status == kIsLink;
  if (isLink_) {
    if (!(request.manner & (kMayHang | kFollowsLinks))) return kNeedsThread;
    status = os::open(path(), write | os::kFollow, &file_);
    if (status == -ENOENT) return kDangling;
  } else if (status == -ENOENT && !(opening_ & kMustExist)) {
    status = os::open(path(), write | os::kCreate, &file_);
    return status == -EEXIST ? kUnsettled : status;
  }
  if (status < 0 && status != -EAGAIN && write && local_ && !(opening_ & kWritable)) {
    // Writing was only for the sake of NFS clients.
    access_ = Access::kWriteRefused;
    return openFile(request);
  }
  return status;
}

// The path is guarded even if its folder is missing, for a probe to ask about.
Status PathLock::guardName(const char* name) {
  size_t split = splitOf(name);
  Status named = guard_.addName(name, split);
  if (name == path()) nameAt_ = guard_.firstFolder() != os::kNoFile ? split : 0;
  Status routed = guard_.addPath(name, split, identity_);
  return named != kOk ? named : routed;
}

Status PathLock::guardNames() {
  guard_.forget(identity_);
  links_.clear();
  Status status = guardName(path());
  if (status == kOk && anchor_ != 0) status = guard_.addName(path(), anchor_);

  // The first spelling that the volume takes for this name stands for all of them.
  const char* end = path() + paths_.size();
  const char* other = path();
  for (bool isFound = false; (other += strlen(other) + 1) < end && *other;) {
    if (status != kOk || isFound || !namesThisFile(other)) continue;
    status = guardName(other);
    isFound = true;
  }
  if (status == kOk && other < end) status = guard_.addPath(other + 1, splitOf(other + 1), {});
  return status == kOk && isLink_ ? guardLinkTargets() : status;
}

// A probe of a missing file takes any spelling that is missing too.
bool PathLock::namesThisFile(const char* spelling) const {
  os::Identity found;
  Status sought = os::identify(spelling, true, &found);
  return file_ == os::kNoFile ? sought == -ENOENT : sought == kOk && found == identity_;
}

Status PathLock::guardLinkTargets() {
  Text name(path(), path() + strlen(path()) + 1);
  while (links_.size() <= os::kMostLinks) {
    links_.push_back({name, targetOf(name)});
    const Text& target = links_.back().target;
    if (target.empty()) break;
    name.resize(target[0] == '/' ? 0 : splitOf(name.data()));
    name.insert(name.end(), target.begin(), target.end());
    Status status = guardName(name.data());
    Text folded = withLowerCaseName(name);
    if (status == kOk && folded != name && namesThisFile(folded.data())) {
      status = guardName(folded.data());
    }
    if (status != kOk) return status;
  }
  return kOk;
}

bool PathLock::isCurrent() const {
  if (!guard_.isCurrent()) return false;
  for (const Link& link : links_) {
    if (targetOf(link.path) != link.target) return false;
  }
  os::Identity found;
  // The directory has just been checked, so the path needn't be walked again.
  os::File base = nameAt_ != 0 ? guard_.firstFolder() : os::kNoFile;
  return os::identify(path() + nameAt_, isLink_, &found, base) == kOk && found == identity_;
}

}  // namespace kernlock
