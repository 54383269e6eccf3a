// Signing in when the API asks for a key, and signing out.

import { problem } from "./dom.js";
import { notify } from "./notices.js";

const dialog = document.querySelector("#sign-in");
const signOut = document.querySelector("#sign-out");

export function signIn() {
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

// The key is traded for a cookie that scripts cannot read, and is itself kept nowhere.
dialog.querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const form = event.target;
  const say = (text) => (form.querySelector(".problem").textContent = text);
  try {
    const bytes = new TextEncoder().encode(form.elements.key.value.trim());
    const headers = { Authorization: `Bearer ${String.fromCharCode(...bytes)}` };
    const response = await fetch("v1/session", { method: "POST", headers });
    if (response.status === 401) return say("That is not this server's key.");
    if (!response.ok) return say((await response.json()).error.message);
  } catch {
    return say("The server cannot be reached.");
  }
  say("");
  form.reset();
  localStorage.signedIn = "yes";
  signOut.hidden = false;
  dialog.close();
};

signOut.hidden = !localStorage.signedIn;
signOut.onclick = async () => {
  const response = await fetch("v1/session", { method: "DELETE" }).catch(() => null);
  if (!response?.ok && response?.status !== 401) {
    const message = "You are still signed in, as the server could not end the session.";
    return notify("session", problem({ message }));
  }
  delete localStorage.signedIn;
  location.reload();
};
