import lockfile = require('kernlock/proper-lockfile');
export = lockfile;
