import { quote } from '../system';

export function updateError(code: string, path: string, reason: string, cause?: unknown): Error {
  const message = `${code}: can't update ${quote(path)}: ${reason}`;
  return Object.assign(new Error(message, cause ? { cause } : undefined), { code, path });
}
