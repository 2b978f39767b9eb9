declare module 'node-gyp-build' {
  export default function findBuild(packageRoot: string): unknown;
}
