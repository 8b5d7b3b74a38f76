// Says so, in its place, when a request that htmx makes for a panel or a form fails.

import { notLoaded, SIGNED_OUT, whyRefused } from "./requests.js";

const notices = new WeakMap();

function tell(element, { verb, path }, why) {
  const notice = Object.assign(document.createElement("p"), { className: "notice warn trouble", role: "alert" });
  notice.append(verb === "get" ? notLoaded("This part", why) : `That was not done. ${why}`);
  if (verb === "get") {
    const again = Object.assign(document.createElement("button"), { className: "button", type: "button" });
    again.append("Try again");
    again.addEventListener("click", () => window.htmx.ajax(verb, path, { source: element }));
    notice.append(again);
  }
  notices.set(element, notice);
  element.querySelector("[data-loading]")?.remove();
  if (element.matches("button")) element.parentElement.after(notice);
  else element.append(notice);
}

// htmx follows the redirect, and would put the sign-in page into the panel.
const signedOut = (xhr) => Boolean(xhr.responseURL) && new URL(xhr.responseURL).pathname === "/sign-in/";

document.addEventListener("htmx:beforeSwap", (event) => signedOut(event.detail.xhr) && event.preventDefault());
document.addEventListener("htmx:afterRequest", ({ detail: { xhr, requestConfig } }) => {
  const element = requestConfig.elt;
  notices.get(element)?.remove();
  if (signedOut(xhr)) tell(element, requestConfig, SIGNED_OUT);
  else if (xhr.status >= 400) tell(element, requestConfig, whyRefused(xhr.status, xhr.responseText));
});
document.addEventListener("htmx:sendError", ({ detail: { requestConfig } }) => {
  tell(requestConfig.elt, requestConfig, whyRefused(0));
});
