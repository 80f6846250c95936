// The search box. A key is hashed here, so it is never sent, stored or put in a URL.

import { callerHref } from "./widgets.js";

const octet = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const ipv4 = new RegExp(`^(${octet}\\.){3}${octet}$`);

function isNetwork(text) {
  const [, address, bits = 0] = text.match(/^([\da-f:.]+)(?:\/(0|[1-9]\d*))?$/i) ?? [];
  if (!address) return false;
  return ipv4.test(address) ? bits <= 32 : bits <= 128 && URL.canParse(`http://[${address}]`);
}

// identify returns the name by which the API knows a key, an id or an address.
export async function identify(text) {
  text = text.trim();
  if (text === "global" || isNetwork(text) || /^sha256:([\da-f]{2}){15,32}$/i.test(text)) return text.toLowerCase();
  if (/^sha256:/i.test(text)) throw new Error("An id is sha256: and 30 or 64 hex digits.");
  const key = text.replace(/^bearer(\s+|$)/i, "");
  if (!key) throw new Error("Enter a key, its id or an address.");
  if (!crypto.subtle) {
    throw new Error("This browser hashes keys only over HTTPS or on localhost. Use the id that “cupo usage” prints.");
  }
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(key));
  return "sha256:" + Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function enableSearch(form) {
  const input = form.querySelector("input");
  const error = form.querySelector(".error");
  input.oninput = () => error.replaceChildren();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const text = input.value;
    input.value = ""; // before navigating, or the browser saves it with the history entry
    try {
      location.hash = callerHref(await identify(text));
    } catch ({ message }) {
      error.textContent = message;
    }
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    input.focus();
  });
}
