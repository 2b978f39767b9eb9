module.exports = require('kernlock/proper-lockfile');
