// Calls that take a path, and the facts about a file or a volume.
#include <fcntl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../kernel/vnode.h"
#include "../model.h"

namespace model {
namespace {

struct DarwinStat {
  int32_t device;
  uint16_t mode, links;
  uint64_t inode;
  uint32_t user, group;
  int32_t specialDevice;
  timespec accessed, modified, changed, born;
  int64_t size, blocks;
  int32_t blockSize;
  uint32_t flags, generation, spare[5];
};
static_assert(sizeof(DarwinStat) == DARWIN_SIZEOF(stat));

struct DarwinStatfs {
  uint32_t blockSize, transferSize;
  uint64_t blocks, freeBlocks, availableBlocks, files, freeFiles;
  int32_t id[2];
  uint32_t owner, type, flags, subtype;
  char typeName[16], mountPoint[1024], source[1024];
  uint32_t moreFlags, reserved[7];
};
static_assert(sizeof(DarwinStatfs) == DARWIN_SIZEOF(statfs));

constexpr int kHere = DARWIN(AT_FDCWD);

int baseToLinux(int base) { return base == kHere ? AT_FDCWD : base; }

// namei takes a path of at most 1023 bytes.
bool isTooLong(const char* path) { return strlen(path) >= DARWIN(PATH_MAX); }

// The sandbox's answer to mac_vnode_check_open, for a folder that the user has not consented to.
bool isProtected(const char* path) { return strstr(path, "/" PROTECTED_FOLDER "/"); }

int openAt(int base, const char* path, int flags, int mode) {
  if (isTooLong(path)) return fail(ENAMETOOLONG);
  if (isProtected(path)) return fail(EPERM);
  int how = flagsToLinux("open flags", flags,
                         {BOTH(O_WRONLY), BOTH(O_RDWR), BOTH(O_APPEND), BOTH(O_CLOEXEC),
                          BOTH(O_CREAT), BOTH(O_DIRECTORY), BOTH(O_EXCL), BOTH(O_NOCTTY),
                          BOTH(O_NOFOLLOW), BOTH(O_NONBLOCK), BOTH(O_TRUNC)});
  return checked(openat(baseToLinux(base), path, how, mode));
}

int describeFile(int result, const struct stat& facts, DarwinStat* out) {
  if (result < 0) return fail(errno);
  if (facts.st_dev > INT32_MAX) unmodelled("device number %#lx", facts.st_dev);
  *out = {};
  out->device = facts.st_dev;
  out->mode = facts.st_mode;
  out->links = facts.st_nlink;
  out->inode = facts.st_ino;
  out->user = facts.st_uid;
  out->group = facts.st_gid;
  out->specialDevice = facts.st_rdev;
  out->accessed = facts.st_atim;
  out->modified = facts.st_mtim;
  out->changed = facts.st_ctim;
  out->size = facts.st_size;
  out->blocks = facts.st_blocks;
  out->blockSize = facts.st_blksize;
  return 0;
}

int statAt(int base, const char* path, DarwinStat* out, int flags) {
  if (isTooLong(path)) return fail(ENAMETOOLONG);
  struct stat facts;
  int how = flagsToLinux("fstatat flags", flags, {BOTH(AT_SYMLINK_NOFOLLOW)});
  return describeFile(fstatat(baseToLinux(base), path, &facts, how), facts, out);
}

int statDescriptor(int file, DarwinStat* out) {
  struct stat facts;
  return describeFile(fstat(file, &facts), facts, out);
}

// Only the kind of volume is modelled. The other fields are 0.
int describeVolume(const std::string& realPath, DarwinStatfs* out) {
  bool isShare = isOnShare(realPath);
  *out = {};
  out->flags = isShare ? 0 : DARWIN(MNT_LOCAL);
  strcpy(out->typeName, isShare ? "smbfs" : "apfs");
  return 0;
}

// fstatfs64, whose file_vnode refuses what is no file.
int volumeOfDescriptor(int file, DarwinStatfs* out) {
  struct stat facts;
  if (fstat(file, &facts) < 0) return fail(errno);
  return isVnode(file, facts) ? describeVolume(pathOf(file), out) : fail(EINVAL);
}

char* realPath(const char* path, char* out) {
  char resolved[PATH_MAX];
  int error = !realpath(path, resolved) ? errno : isTooLong(resolved) ? ENAMETOOLONG : 0;
  if (error == 0) return out ? strcpy(out, resolved) : strdup(resolved);
  fail(error);
  return nullptr;
}

int volumeOfPath(const char* path, DarwinStatfs* out) {
  char resolved[PATH_MAX];
  return realPath(path, resolved) ? describeVolume(resolved, out) : -1;
}

ssize_t readLinkAt(int base, const char* path, char* out, size_t size) {
  if (isTooLong(path)) return fail(ENAMETOOLONG);
  return checked(readlinkat(baseToLinux(base), path, out, size));
}

int renameWithFlags(const char* from, const char* to, unsigned flags) {
  if (isTooLong(from) || isTooLong(to)) return fail(ENAMETOOLONG);
  int how = flagsToLinux("renamex_np flags", flags, {{DARWIN(RENAME_EXCL), RENAME_NOREPLACE}});
  return checked(renameat2(AT_FDCWD, from, AT_FDCWD, to, how));
}

const Calls calls = {
    {"open", [](const char* path, int flags, Register, Register, Register, Register, Register,
                Register, long mode) { return openAt(kHere, path, flags, mode); }},
    {"openat", [](int base, const char* path, int flags, Register, Register, Register, Register,
                  Register, long mode) { return openAt(base, path, flags, mode); }},
    {"fstat", statDescriptor},
    {"fstatat", statAt},
    {"stat", [](const char* path, DarwinStat* out) { return statAt(kHere, path, out, 0); }},
    {"lstat",
     [](const char* path, DarwinStat* out) {
       return statAt(kHere, path, out, DARWIN(AT_SYMLINK_NOFOLLOW));
     }},
    {"fstatfs", volumeOfDescriptor},
    {"statfs", volumeOfPath},
    {"readlink",
     [](const char* path, char* out, size_t size) { return readLinkAt(kHere, path, out, size); }},
    {"readlinkat", readLinkAt},
    {"realpath$DARWIN_EXTSN", realPath},
    {"renamex_np", renameWithFlags},
    {"getcwd",
     [](char* out, size_t size) {
       char* path = getcwd(out, size);
       if (!path) fail(errno);
       return path;
     }},
    {"mkdir",
     [](const char* path, uint16_t mode) {
       return isTooLong(path) ? fail(ENAMETOOLONG) : checked(mkdir(path, mode));
     }},
    {"rmdir",
     [](const char* path) { return isTooLong(path) ? fail(ENAMETOOLONG) : checked(rmdir(path)); }},
    {"unlink",
     [](const char* path) {
       if (isTooLong(path)) return fail(ENAMETOOLONG);
       // unlinkat_internal answers EPERM for a directory.
       return unlink(path) == 0 ? 0 : fail(errno == EISDIR ? EPERM : errno);
     }},
};

}  // namespace
}  // namespace model
