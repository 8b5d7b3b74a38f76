import { refresh } from "./live.js";
import { follow } from "./socket.js";

const shown = document.getElementById("experiment").dataset;

function onFrame(frame) {
  // What a running trial is doing changes without a new revision.
  if (frame.seq !== Number(shown.revision) || frame.running.length) refresh();
}

// Workers come and go, and a pause ends, without a frame.
setInterval(() => "active" in shown && refresh(), 3000);

// A finished experiment is followed too: it may be resumed from a terminal.
// When the socket drops, a refresh finds out why: the server is away, or the session has ended.
follow(shown.socket, Number(shown.revision), onFrame, (connected) => connected || refresh());
