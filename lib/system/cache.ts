const MOST_IDLE = 4096;

/** Forgets the idle entries whenever it has doubled, so the time stays linear. */
export class Cache<Entry extends { isIdle: boolean }> extends Map<string, Entry> {
  private forgetAt: number = MOST_IDLE;

  remember(key: string, entry: Entry): Entry {
    if (this.size >= this.forgetAt) {
      for (const [known, { isIdle }] of this) if (isIdle) this.delete(known);
      this.forgetAt = this.size * 2 + MOST_IDLE;
    }
    this.set(key, entry);
    return entry;
  }
}
