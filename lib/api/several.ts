// An array as `path`. Its locks are taken in one order, and kept while the next is awaited, so that
// single lockers can't starve it. No order is sure: hard links and relinked folders defeat it, and so
// does a holder that asks for a second lock. So a call that holds some waits only for a while, and
// then lets go of all until the lock that it lacked has been free.
import { basename } from 'node:path';
import { acquire, type Grant, type Hold } from '../lock';
import { identityKey, type Deadline, type Steps } from '../system';
import { asPart, claimWith, type Claim } from './claim';
import type { Request } from './options';
import { Patience } from './patience';
import { identify, realPath } from './real-path';

/** By name first, which is the same through every mount and link that leads to the folder. */
function* inOrder(parts: readonly Request[]): Steps<Request[]> {
  const byKey = new Map<string, Request>();
  for (const part of parts) {
    const path = yield* realPath(part.deadline, part.spec.file);
    const key = `${basename(path).normalize('NFD').toLowerCase()}\0${path}`;
    if (!byKey.has(key)) byKey.set(key, part);
  }
  return [...byKey.keys()].sort().map((key) => byKey.get(key)!);
}

export function takeSeveral(
  { spec, deadline }: Request,
  parts: readonly Request[],
  orNull: boolean,
): Steps<Grant | null> {
  let { onWait } = spec;
  const patience = new Patience();
  let lacked: Request | undefined;

  function takePart(part: Request, limit: Deadline, mayFail: boolean): Steps<Hold | null> {
    const announce: typeof onWait = (holders) => {
      const tell = onWait;
      onWait = undefined;
      tell?.(holders);
    };
    return acquire({ ...asPart(part.spec), onWait: onWait && announce }, limit, mayFail);
  }

  function* gather(claim: Claim): Steps<'complete' | 'busy' | 'again'> {
    if (lacked) {
      const hold = yield* takePart(lacked, lacked.deadline, orNull);
      if (!hold) return 'busy';
      yield* hold.release(deadline.sync, true);
      lacked = undefined;
    }
    const held = new Set<string | undefined>();
    for (const part of yield* inOrder(parts)) {
      if (held.size > 0 && held.has(yield* identify(part.deadline, part.spec.file))) continue;
      const limit = held.size > 0 ? patience.limit(part.deadline) : undefined;
      const hold = yield* takePart(part, limit ?? part.deadline, orNull || limit !== undefined);
      if (!hold && !limit) return 'busy';
      if (!hold) {
        lacked = part;
        patience.double();
        return 'again';
      }
      claim.add(hold);
      if (claim.wasGivenBack) return 'again';
      held.add(identityKey(hold.lock.identity()));
    }
    return 'complete';
  }

  return claimWith(spec, deadline, gather);
}
