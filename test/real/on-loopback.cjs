// The reference server names no address to listen on, and one of its tools shows its environment.
const { Server } = require("node:net");

const { listen } = Server.prototype;
Server.prototype.listen = function (port, onListening) {
  return listen.call(this, Number(port), "127.0.0.1", onListening);
};
