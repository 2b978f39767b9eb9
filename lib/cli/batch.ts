// Windows runs a batch file, which npm and npx are, only through cmd.exe.
import { statSync } from 'node:fs';
import { basename, resolve } from 'node:path';

const EXTENSIONS = ['.com', '.exe', '.bat', '.cmd'];
/** cmd.exe acts on these even between quotes. */
const UNQUOTABLE = /["%\r\n]/;

function findProgram(program: string): string | undefined {
  const onPath = basename(program) === program ? (process.env['PATH'] ?? '').split(';') : [];
  const hasExtension = EXTENSIONS.some((extension) => program.toLowerCase().endsWith(extension));
  const names = hasExtension ? [program] : EXTENSIONS.map((extension) => program + extension);
  const isFile = (path: string): boolean => {
    try {
      return statSync(path).isFile();
    } catch {
      return false;
    }
  };
  return ['.', ...onPath]
    .flatMap((folder) => names.map((name) => resolve(folder.replaceAll('"', ''), name)))
    .find(isFile);
}

/** cmd.exe's arguments, to be passed verbatim; undefined if the program is no batch file. */
export function batchArguments(program: string, args: string[]): string[] | undefined {
  const file = findProgram(program);
  if (!file || !/\.(bat|cmd)$/i.test(file)) return undefined;
  const words = [file, ...args];
  if (words.some((word) => UNQUOTABLE.test(word))) {
    throw Object.assign(new Error(), { code: `a batch file can't be given ", % or a line break` });
  }
  const quoted = words.map((word) =>
    /^[\w./:@+-]+$/.test(word) ? word : `"${word.replace(/\\+$/, '$&$&')}"`,
  );
  return ['/d', '/s', '/v:off', '/c', `"${quoted.join(' ')}"`];
}
