/** A set that seldom has more than one member. V8's own makes a new table after every few deletions. */
export class Few<Member> {
  private one: Member | undefined = undefined;
  private readonly others: Set<Member> = new Set();

  get isEmpty(): boolean {
    return this.one === undefined && this.others.size === 0;
  }

  add(member: Member): void {
    if (this.isEmpty) this.one = member;
    else if (this.one !== member) this.others.add(member);
  }

  delete(member: Member): boolean {
    if (this.one !== member) return this.others.size > 0 && this.others.delete(member);
    this.one = undefined;
    return true;
  }

  /** `visit` may delete members. */
  forEach(visit: (member: Member) => void): void {
    if (this.one !== undefined) visit(this.one);
    for (const member of this.others) visit(member);
  }
}
