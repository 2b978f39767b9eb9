/**
 * State that every installed copy of kernlock shares within a thread. Other releases read it, so
 * a change to its shape needs a new name.
 */
export function threadWide<State>(name: string, initial: State): State {
  const holder = process as unknown as Record<symbol, State | undefined>;
  return (holder[Symbol.for(`kernlock.${name}`)] ??= initial);
}
