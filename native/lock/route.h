// Where the path to a folder can be guarded.
//
// A guard in the lock's own folder is lost when that folder is removed, renamed or linked away. So
// the rest of the path is also guarded in a high folder, which such changes leave alone: the root
// of the path's last mount. Going higher would join containers that share only a spelling. If a
// folder below it shuts other users out, that folder serves instead, or they could block the lock.
#pragma once

#include <cstddef>

#include "../os/os.h"
#include "hash.h"

namespace kernlock {

struct Route {
  struct Leg {
    Text highFolder;  // With its closing slash.
    Hash rest;        // Of the path from there to the lock's folder.
    // A link that leaves its high folder may lead elsewhere in another mount namespace.
    bool isForOwnNamespace;
  };

  // One for the real path, then one for each link or `..` on the way, as spelled from there on.
  // None if the system can't tell the way.
  std::vector<Leg> legs;
  uint64_t mountNamespace = 0;
};

// `folder` is absolute. The part of it that does not exist is taken as it is spelled.
Route findRoute(const Text& folder);

}  // namespace kernlock
