const cleanUps = new WeakMap();

/** Runs after the test, last first, so that processes end before their folder goes. */
export function afterTest(t, cleanUp) {
  if (!cleanUps.has(t)) {
    cleanUps.set(t, []);
    t.after(async () => {
      for (const step of cleanUps.get(t).toReversed()) await step();
    });
  }
  cleanUps.get(t).push(cleanUp);
}
