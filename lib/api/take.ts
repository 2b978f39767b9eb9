// From a checked request to all that it asks for, for the library and the command alike.
import type { LockState } from '../holders';
import { acquire, examine, type Grant } from '../lock';
import type { Steps } from '../system';
import { features } from './load-features';
import type { Request } from './options';

/** If the lock stays busy, gives null with `orNull` and throws ELOCKED without. */
export function take(request: Request, orNull: boolean): Steps<Grant | null> {
  if (request.parts) return features().takeSeveral(request, request.parts, orNull);
  if (request.slots) return features().takeSlot(request, request.slots, orNull);
  return acquire(request.spec, request.deadline, orNull);
}

export function* look(request: Request): Steps<LockState> {
  if (request.slots) return yield* features().inspectSlots(request, request.slots);
  return (yield* examine(request.spec, request.deadline)).state;
}
