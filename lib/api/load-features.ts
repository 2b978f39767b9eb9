let loaded: typeof import('./features') | undefined;

export function features(): typeof import('./features') {
  return (loaded ??= require('./features') as typeof import('./features'));
}
