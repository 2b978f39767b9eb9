import { Queue, type Member } from '../lock';
import type { Cache, Deadline, Steps } from '../system';

/** A call's place among tasks of this thread that go one at a time, in order of asking. */
export class Place implements Member {
  readonly shared: boolean = false;
  previous: Member | undefined;
  next: Member | undefined;

  constructor(
    private readonly queue: Queue,
    private readonly deadline: Deadline,
  ) {
    queue.enter(this);
  }

  /** In the line of this name. */
  static inLine(lines: Cache<Queue>, name: string, deadline: Deadline): Place {
    return new Place(lines.get(name) ?? lines.remember(name, new Queue()), deadline);
  }

  get isFirst(): boolean {
    return this.queue.hasTurn(this);
  }

  /** The first in line says that it has to wait, and so do all behind it. */
  foundHolder(): void {
    this.queue.foundHolder();
  }

  awaitFirstTry(): Steps<void> {
    const { deadline } = this;
    return this.queue.awaitFirstTry(this, () => (deadline.isOver() ? undefined : deadline.sleep()));
  }

  wake(): void {
    this.deadline.wake();
  }

  withdraw(): boolean {
    return false;
  }

  /** Call it once. */
  leave(): void {
    this.queue.leave(this);
  }
}
