/** One end of a connection that carries JSON messages in order. Every transport is one of these. */
export interface Link<Outgoing = unknown, Incoming = unknown> {
  /** Ends when the connection does. */
  incoming: AsyncIterable<Incoming>;
  /** Does nothing once the connection has ended. */
  send(message: Outgoing): void;
  /** Ends the connection, after what has been sent. */
  close(): void;
}
