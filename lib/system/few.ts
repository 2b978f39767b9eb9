const MOST_LISTED = 8;

/**
 * A set that is seldom large, and keeps no order. V8's own makes a new table when it empties, and
 * after every few additions, which costs a handoff microseconds each time.
 */
export class Few<Member> {
  private readonly listed: (Member | undefined)[] = [];
  private count: number = 0;
  private others: Set<Member> | undefined = undefined;

  get isEmpty(): boolean {
    return this.count === 0 && !this.others;
  }

  add(member: Member): void {
    if (this.listed.includes(member)) return;
    if (this.count < MOST_LISTED && !this.others) this.listed[this.count++] = member;
    else (this.others ??= new Set()).add(member);
  }

  delete(member: Member): boolean {
    const { listed, others } = this;
    const index = listed.indexOf(member);
    if (index >= 0) {
      listed[index] = listed[--this.count];
      listed[this.count] = undefined;
      return true;
    }
    if (!others?.delete(member)) return false;
    if (others.size === 0) this.others = undefined;
    return true;
  }

  /** `visit` may delete members. */
  forEach(visit: (member: Member) => void): void {
    for (const member of this.listed.slice(0, this.count)) {
      if (this.listed.includes(member)) visit(member!);
    }
    this.others?.forEach((member) => visit(member));
  }

  toArray(): Member[] {
    return [...(this.listed.slice(0, this.count) as Member[]), ...(this.others ?? [])];
  }
}
