// Apple's SMB client (smbfs_vnop_advlock) keeps one flock for each file, in the name of a process:
// - It is exclusive on the server, whichever kind was asked for.
// - The same process gets it again. Only exclusive grants are counted.
// - Another process gets EWOULDBLOCK, even if it offered to wait.
// - Any unlock counts against it, whoever holds it, and closing a file that was once locked is an
//   unlock too. So a file is locked once, and unlocked only by closing it.
#ifndef __linux__

#include <sys/mount.h>
#include <sys/param.h>

#include <cstring>

#include "../smb.h"

namespace kernlock::os::smb {

bool isShare([[maybe_unused]] File file, const Identity&) {
#ifdef __APPLE__
  struct statfs volume;
  return fstatfs(file, &volume) == 0 && strcmp(volume.f_fstypename, "smbfs") == 0;
#else
  return false;
#endif
}

bool refresh(const char*, const char*) { return false; }

Status lockFile(File file, Mode mode) {
  Status status = mode == Mode::kUnlock ? kOk : os::lockFile(file, Mode::kExclusive, false);
  return status == -EACCES ? kBusy : status;  // The holder is on another machine.
}

Status probeFile(File) { return kCannotTell; }

bool isDeleted(File, const Identity&) { return false; }

// The caller would unlock and later close, and so free the next holder. Ranges the client refuses.
Status lockDescriptor(File, Range, Mode, bool) { return kNotOnSmb; }

void closeDuplicate(File duplicate) { close(duplicate); }

}  // namespace kernlock::os::smb

#endif
