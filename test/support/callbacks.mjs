import assert from 'node:assert/strict';

export const never = () => assert.fail('this must not run');
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
