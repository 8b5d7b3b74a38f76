// Asking the server, and one way to say why that failed.

export const NO_ANSWER = "The server does not answer.";
export const SIGNED_OUT = "You are signed out. Reload the page.";

/** In the words of the server's error page, where `body` is one. */
export function whyRefused(status, body) {
  if (!status) return NO_ANSWER;
  const page = new DOMParser().parseFromString(body, "text/html");
  const [heading, message] = page.querySelectorAll("#problem :is(h1, p)");
  return message ? `${heading.textContent}. ${message.textContent}` : `The server answered ${status}.`;
}

/** Resolves to a good response, or throws an error whose message is for people. */
export async function ask(url, options = {}) {
  const response = await fetch(url, { redirect: "manual", ...options }).catch(() => null);
  if (response?.ok) return response;
  if (response?.type === "opaqueredirect") throw new Error(SIGNED_OUT);
  throw new Error(whyRefused(response?.status, await response?.text()));
}

export const notLoaded = (what, why) => `${what} could not be loaded. ${why}`;
