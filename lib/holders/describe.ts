import { hostname } from 'node:os';
import { printable, quote, type Holder } from '../system';

const MOST_NAMED = 8;

export function processHere(pid: number): Holder {
  return { pid, hostname: hostname() };
}

function describeHolder({ label, pid, hostname: host, since }: Holder): string {
  const facts = [pid && `pid ${pid}`, host && `on ${host}`, since && `since ${since}`];
  const known = printable(facts.filter(Boolean).join(' '));
  if (label === undefined) return known || 'another process';
  return known ? `${quote(label)} (${known})` : quote(label);
}

/** One line that is safe to print. */
export function describeHolders(holders: Holder[]): string {
  const named = holders.slice(0, MOST_NAMED).map(describeHolder).join(', ');
  const rest = holders.length > MOST_NAMED ? ` and ${holders.length - MOST_NAMED} more` : '';
  return named ? named + rest : describeHolder({});
}
