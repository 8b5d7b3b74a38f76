const FIRST_RETRY_MS = 250;
const SLOWEST_RETRY_MS = 5000;
// The server's way of saying that asking again will not help.
const REFUSALS = [4400, 4404];

/**
 * Hands each frame of a live socket to `onFrame`, in order, and reconnects from the last one.
 * `onConnected` hears true and false as the connection comes and goes. Returns a function that stops it.
 */
export function follow(path, after, onFrame, onConnected = () => {}) {
  let socket;
  let stopped = false;
  let retryMs = FIRST_RETRY_MS;

  function connect() {
    if (stopped) return;
    const url = new URL(path, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    url.searchParams.set("after", after);
    url.searchParams.set("ack", 1);
    socket = new WebSocket(url);
    socket.onopen = () => onConnected(true);
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.error) return;
      after = frame.seq;
      retryMs = FIRST_RETRY_MS;
      try {
        onFrame(frame);
      } finally {
        // The server holds the next frame back until this one is dealt with.
        if (frame.ended) stop();
        else if (socket.readyState === WebSocket.OPEN) socket.send("ack");
      }
    };
    socket.onclose = ({ code }) => {
      if (stopped) return;
      onConnected(false);
      if (REFUSALS.includes(code)) return;
      setTimeout(connect, retryMs);
      retryMs = Math.min(retryMs * 2, SLOWEST_RETRY_MS);
    };
  }

  function stop() {
    stopped = true;
    socket.close();
  }

  connect();
  return stop;
}
