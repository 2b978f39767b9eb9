// Keeps the mtime of the bridge's directories fresh, since old code takes an old one for a dead
// holder. A timer won't do: a live holder may block its event loop.
#pragma once

#include "os.h"

namespace kernlock {

// Takes over `directory` and closes it in stopRefreshing(). -EAGAIN if out of threads.
Status startRefreshing(os::File directory);
void stopRefreshing(os::File directory);

}  // namespace kernlock
