#include "result.h"

namespace kernlock::os {
namespace {

constexpr DWORD kShareAllButDelete = FILE_SHARE_READ | FILE_SHARE_WRITE;
constexpr Microseconds kOpenPatience = 300'000;

std::vector<wchar_t> widen(const char* path) {
  std::vector<wchar_t> wide(MultiByteToWideChar(CP_UTF8, 0, path, -1, nullptr, 0));
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.data(), static_cast<int>(wide.size()));
  return wide;
}

Status create(const wchar_t* path, DWORD access, DWORD share, DWORD how, DWORD flags, File* file) {
  // Without backup semantics a directory would give "access denied".
  HANDLE handle =
      CreateFileW(path, access, share, nullptr, how, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  *file = reinterpret_cast<File>(handle);
  return statusOf(handle != INVALID_HANDLE_VALUE);
}

using HandleFinder = HANDLE (*)(int descriptor);

// Descriptors belong to the host's own C runtime, so only the host can map them. Null on Deno.
HandleFinder handleFinder() {
  HMODULE host = GetModuleHandleW(L"libnode.dll");
  if (!host) host = GetModuleHandleW(nullptr);
  void* function = reinterpret_cast<void*>(GetProcAddress(host, "uv_get_osfhandle"));
  return reinterpret_cast<HandleFinder>(function);
}

}  // namespace

// Not sharing deletion is this system's name guard: nobody can remove or rename the open file.
Status open(const char* path, unsigned flags, File* file) {
  std::vector<wchar_t> wide = widen(path);
  DWORD access = GENERIC_READ | (flags & kWrite ? GENERIC_WRITE : 0);
  DWORD how = flags & kCreate ? CREATE_NEW : OPEN_EXISTING;
  DWORD linkItself = flags & kCreate ? FILE_FLAG_OPEN_REPARSE_POINT : 0;
  Status status = kOk;
  for (Microseconds end = now() + kOpenPatience;; Sleep(1)) {
    status = create(wide.data(), access, kShareAllButDelete, how, linkItself, file);
    // Both pass in a moment when the file is being deleted or scanned.
    if ((status != -EBUSY && status != -EACCES) || now() >= end) break;
  }
  if (status != -ENOENT || (flags & kFollow)) return status;
  DWORD attributes = GetFileAttributesW(wide.data());
  bool isLink =
      attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT);
  return isLink ? kIsLink : status;
}

Status openDirectory(const char*, File* directory) {
  *directory = kNoFile;
  return -ENOTSUP;
}

File borrow(int descriptor) {
  HandleFinder find = handleFinder();
  return find ? reinterpret_cast<File>(find(descriptor)) : kNoFile;
}

Status duplicate(File file, File* copy) {
  // As a handle, kNoFile would be this process.
  if (file == kNoFile) return handleFinder() ? -EBADF : kHiddenDescriptors;
  HANDLE self = GetCurrentProcess();
  return statusOf(DuplicateHandle(self, handleOf(file), self, reinterpret_cast<HANDLE*>(copy), 0,
                                  FALSE, DUPLICATE_SAME_ACCESS));
}

void close(File file) { CloseHandle(handleOf(file)); }

Status identify(File file, Identity* identity) {
  BY_HANDLE_FILE_INFORMATION facts;
  if (!GetFileInformationByHandle(handleOf(file), &facts)) return lastStatus();
  *identity = {facts.dwVolumeSerialNumber,
               uint64_t{facts.nFileIndexHigh} << 32 | facts.nFileIndexLow,
               (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0};
  return kOk;
}

// Always follows links, as open() does here.
Status identify(const char* path, bool, Identity* identity, File) {
  File file;
  Status status = create(widen(path).data(), FILE_READ_ATTRIBUTES,
                         kShareAllButDelete | FILE_SHARE_DELETE, OPEN_EXISTING, 0, &file);
  if (status != kOk) return status;
  status = identify(file, identity);
  close(file);
  return status;
}

Status examine(const char*, Entry*) { return -ENOTSUP; }

Status readLink(const char*, Text*) { return -ENOTSUP; }

void touch(File file) {
  FILETIME time;
  GetSystemTimeAsFileTime(&time);
  SetFileTime(handleOf(file), nullptr, nullptr, &time);
}

void removeFile(const char* path) { DeleteFileW(widen(path).data()); }

void removeDirectory(const char* path) { RemoveDirectoryW(widen(path).data()); }

Status renameWithoutReplacing(const char* from, const char* to) {
  return statusOf(MoveFileExW(widen(from).data(), widen(to).data(), 0));
}

bool isLocal(File file, const Identity&) {
  FILE_REMOTE_PROTOCOL_INFO remote = {};
  remote.StructureVersion = 2;
  remote.StructureSize = sizeof remote;
  return !GetFileInformationByHandleEx(handleOf(file), FileRemoteProtocolInfo, &remote,
                                       sizeof remote);
}

// Any question about a handle queues behind other calls on it, so none is safe on a JavaScript
// thread.
bool isKnownLocal(File) { return false; }

bool servesNfs() { return false; }

}  // namespace kernlock::os
