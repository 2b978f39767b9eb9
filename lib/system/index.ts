// What the other layers may use of the system. The addon's own lock calls stay in this folder.
export { directoryCalls, processCalls } from './addon';
export * from './cache';
export * from './clock';
export * from './codes';
export * from './deadline';
export * from './descriptor-lock';
export * from './errors';
export * from './files';
export * from './kept-open';
export * from './mounts';
export * from './native-lock';
export * from './paths';
export * from './probe';
export * from './processes';
export * from './steps';
export * from './turns';
export * from './volume';
