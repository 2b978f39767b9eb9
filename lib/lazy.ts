// A plain lock loads neither of these.

let bridgeModule: typeof import('./bridge') | undefined;
let evidenceModule: typeof import('./evidence') | undefined;

export function bridge(): typeof import('./bridge') {
  return (bridgeModule ??= require('./bridge') as typeof import('./bridge'));
}

export function evidence(): typeof import('./evidence') {
  return (evidenceModule ??= require('./evidence') as typeof import('./evidence'));
}
