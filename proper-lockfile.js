// For resolvers that ignore `exports`, such as Jest's before version 28.
module.exports = require('./dist/proper-lockfile.js');
