// Figures as Markdown and as a chart. A result is a row of sections.mjs whose entries have a `figure`.
import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, machine, release, tmpdir, totalmem, type } from 'node:os';

const digits = (number) => number.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const times = (ratio) => `${ratio.toFixed(ratio < 2 ? 2 : 1)}×`;

const units = {
  time(micros) {
    if (micros >= 1e6) return `${digits(micros / 1e6)} s`;
    return micros >= 1e3 ? `${digits(micros / 1e3)} ms` : `${digits(micros)} µs`;
  },
  rate: (rate) => `${digits(rate)}/s`,
  percent: (percent) => `${digits(percent)}%`,
  bytes: (bytes) => `${digits(bytes / 1024)} KiB`,
};

/** A ratio above 1 is in kernlock's favour. */
function compare({ entries: [own, ...peers], against, unit }) {
  const lead = ({ figure }) => (unit === 'rate' ? own.figure / figure : figure / own.figure);
  const measured = peers.filter(({ figure }) => figure !== undefined);
  const rivals = measured.filter(({ subject }) => against?.includes(subject) ?? true);
  const [best] = rivals.toSorted((a, b) => lead(a) - lead(b));
  return { own, best, ratio: best && lead(best), others: peers.filter((peer) => peer !== best) };
}

function comparisonCells(result) {
  const { own, best, ratio, others } = compare(result);
  const format = (figure) => (figure === undefined ? 'none' : units[result.unit ?? 'time'](figure));
  const named = ({ subject, name = subject, figure }) => `${name}: ${format(figure)}`;
  if (!best) return [result.title, format(own.figure), '', '', ''];
  const verdict = result.asMultiple ? `takes ${times(1 / ratio)}` : `**${times(ratio)}**`;
  return [result.title, format(own.figure), named(best), verdict, others.map(named).join('; ')];
}

function growthCells({ title, isWhole, entries: [small, large] }) {
  const cell = ({ size, figure }) => `${units.time(figure)} at ${digits(size)}`;
  const growth = large.figure / small.figure / (isWhole ? large.size / small.size : 1);
  return [title, cell(small), cell(large), times(growth)];
}

/** The page leaves out the peers that were not the best. */
export function table({ title, isGrowth }, results, { withOthers }) {
  const head = isGrowth
    ? ['Cost', 'Small', 'Large', 'Growth (1× is linear)']
    : ['Measure', 'kernlock', 'Compared with', 'Ratio', 'Others'];
  const rows = [
    head,
    head.map(() => '---'),
    ...results.map(isGrowth ? growthCells : comparisonCells),
  ].map((cells) => (withOthers ? cells : cells.slice(0, 4)));
  return `### ${title}\n\n${rows.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}\n`;
}

export function hardware() {
  const model = cpus()[0]?.model;
  const facts = [
    `${type()} ${release().match(/^[\d.]+/)[0]} on ${machine()}`,
    model !== 'unknown' && model,
    `${availableParallelism()} cores`,
    `${Math.round(totalmem() / 2 ** 30)} GiB`,
    process.platform === 'linux' &&
      execFileSync('findmnt', ['-fno', 'FSTYPE', '-T', tmpdir()], { encoding: 'utf8' }).trim(),
    `Node ${process.versions.node}`,
  ];
  return facts.filter(Boolean).join(', ');
}

export function chart(results) {
  const [width, left, top, step, room] = [720, 220, 60, 36, 290];
  const bars = results.filter((result) => result.chart).map((r) => ({ ...compare(r), ...r }));
  const scale = room / Math.max(1, ...bars.map(({ ratio }) => ratio));
  const bottom = top + bars.length * step;
  const peerLine = (left + scale).toFixed(1);
  const shapes = bars.map(({ chart: label, ratio, best }, index) => {
    const y = top + index * step;
    const length = Math.round(ratio * scale);
    return `<text x="${left - 12}" y="${y + 17}" text-anchor="end">${label}</text>
  <rect x="${left}" y="${y}" width="${length}" height="24" rx="3" fill="#2f6fdb"/>
  <text x="${left + Math.max(length, Math.round(scale)) + 8}" y="${y + 17}"><tspan font-weight="600">${times(ratio)}</tspan><tspan dx="6" font-size="12" fill="#59636e">${best.subject}</tspan></text>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 30}" width="${width}" font-family="system-ui, sans-serif" font-size="14" fill="#1f2328" role="img">
  <title>kernlock's speed as a multiple of a peer's</title>
  <rect width="100%" height="100%" rx="6" fill="#fff"/>
  <text x="20" y="32" font-size="16" font-weight="600">kernlock's speed, as a multiple of the peer named</text>
  ${shapes.join('\n  ')}
  <path d="M${peerLine} ${top - 8}V${bottom - 4}" stroke="#1f2328" stroke-dasharray="3 3"/>
  <text x="${peerLine}" y="${bottom + 12}" text-anchor="middle" font-size="12" fill="#59636e">peer = 1×</text>
</svg>
`;
}
