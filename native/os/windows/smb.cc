// Windows locks a file on a share as it does one on a disk, so none of this is needed there.
#include "../smb.h"

namespace kernlock::os::smb {

bool isShare(File, const Identity&) { return false; }
bool refresh(const char*, const char*) { return false; }
Status lockFile(File, Mode) { return -ENOSYS; }
Status probeFile(File) { return kCannotTell; }
bool isDeleted(File, const Identity&) { return false; }
Status lockDescriptor(File, Range, Mode, bool) { return -ENOSYS; }
void closeDuplicate(File duplicate) { close(duplicate); }

}  // namespace kernlock::os::smb
