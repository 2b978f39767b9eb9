// XNU's rules for flock and for range locks of the open-file kind. Each call takes Linux's types
// and constants, and gives 0 or a Linux errno.
#pragma once

#include <fcntl.h>

namespace model {

int setFlock(int descriptor, int type, bool wait);
int setRange(int descriptor, struct flock range, bool wait);
int getBlockingLock(int descriptor, struct flock& range);

}  // namespace model
