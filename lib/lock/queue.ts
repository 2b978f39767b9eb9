import type { Pause, Steps } from '../system';

/** A task's place in a queue. */
export interface Member {
  readonly shared: boolean;
  previous: Member | undefined;
  next: Member | undefined;
  wake(): void;
  /** If its call has been aborted and has yet to notice, leaves the queue at once. */
  withdraw(): boolean;
}

/**
 * The tasks of this thread that want one path, in order of asking. Only the first asks the kernel,
 * so a thousand tasks need one thread. Every operation takes constant time, amortized.
 */
export class Queue {
  holders: number = 0;
  private holdersShare: boolean = false;
  private first: Member | undefined = undefined;
  private last: Member | undefined = undefined;
  private firstFoundHolder: boolean = false;
  private unsure: Set<Member> | undefined = undefined;

  get isIdle(): boolean {
    return this.holders === 0 && this.first === undefined;
  }

  /** Whether a real holder keeps the queue waiting, and not just a try that has yet to end. */
  private get isBlocked(): boolean {
    return this.firstFoundHolder || (this.first !== undefined && !this.hasTurn(this.first));
  }

  hasTurn(member: Member): boolean {
    return member === this.first && (this.holders === 0 || (member.shared && this.holdersShare));
  }

  /** Gets rid of aborted calls at the front that have yet to notice. */
  dropAborted(): void {
    while (this.first?.withdraw());
  }

  enter(member: Member): void {
    this.dropAborted();
    member.previous = this.last;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
  }

  /**
   * Nothing is busy while the task ahead is still on its first try. So this sleeps until the member
   * has its turn, the queue has met a holder (who may be gone again since), or `sleep` gives no pause.
   */
  *awaitFirstTry(member: Member, sleep: () => Pause | undefined): Steps<void> {
    for (let pause; !this.hasTurn(member) && !this.isBlocked && (pause = sleep());) {
      (this.unsure ??= new Set()).add(member);
      yield pause;
      if (!this.unsure?.has(member)) return;
    }
  }

  /** The member whose turn it is says that the kernel has a holder. */
  foundHolder(): void {
    this.firstFoundHolder = true;
    this.advance();
  }

  /** Whether only readers hold the lock, and only readers are ahead of this one. */
  hasOnlyReadersBefore(member: Member): boolean {
    let ahead: Member | undefined = member;
    while (ahead?.shared) ahead = ahead.previous;
    return !ahead && (this.holders === 0 || this.holdersShare);
  }

  /** The member becomes a holder. */
  grant(member: Member): void {
    this.holders++;
    this.holdersShare = member.shared;
    this.leave(member);
  }

  leave(member: Member): void {
    const { previous, next } = member;
    member.previous = member.next = undefined;
    this.unsure?.delete(member);
    if (next) next.previous = previous;
    else this.last = previous;
    if (previous) {
      previous.next = next;
    } else {
      this.first = next;
      this.firstFoundHolder = false;
      this.advance();
    }
  }

  release(): void {
    if (--this.holders === 0) this.advance();
  }

  private advance(): void {
    if (this.first && this.hasTurn(this.first)) this.first.wake();
    if (this.unsure && this.isBlocked) {
      for (const member of this.unsure) member.wake();
      this.unsure = undefined;
    }
  }
}
