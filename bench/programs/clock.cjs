/** Microseconds on a clock that all processes share. */
exports.now = () => {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e6 + nanoseconds / 1e3;
};
