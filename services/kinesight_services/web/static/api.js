// Requests to the API, and signing in when it asks for a key.

const dialog = document.querySelector("#sign-in");
const signOut = document.querySelector("#sign-out");
const MOST_BUSY_RETRIES = 20;

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export function pause(seconds, signal) {
  return new Promise((resolve, reject) =>
    setTimeout(() => (signal?.aborted ? reject(signal.reason) : resolve()), 1000 * seconds),
  );
}

/** Waits out a busy server, and a job that it answers with. */
export async function request(path, query, { signal, method = "GET", body, onProgress } = {}) {
  for (let retries = 0; ;) {
    const response = await fetch(address(`v1/${path}`, query), {
      signal,
      method,
      body: body && JSON.stringify(body),
      headers: body && { "Content-Type": "application/json" },
    }).catch((error) => {
      throw signal?.aborted ? error : new Error("The server cannot be reached.");
    });
    if (response.status === 401) {
      await signIn();
    } else if (response.status === 202 && method === "GET") {
      // Repeating the request before its job has ended would restart a job that was cancelled.
      let job = await response.json();
      do {
        onProgress?.(job.progress);
        await pause(1, signal);
        job = await json(`jobs/${job.id}`, {}, { signal });
      } while (job.status === "queued" || job.status === "running");
      if (job.status === "cancelled") throw new Error("The job was cancelled.");
    } else if (response.ok) {
      return response;
    } else {
      const error = failure(response.status, await response.text());
      if (error.code !== "busy" || ++retries > MOST_BUSY_RETRIES) throw error;
      await pause(1, signal);
    }
  }
}

export const json = async (...parameters) => (await request(...parameters)).json();

export async function allPages(path, signal) {
  const items = [];
  for (let cursor = ""; cursor !== null;) {
    const page = await json(path, { cursor, limit: 1000 }, { signal });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

/** Unlike fetch, this can tell how much has been sent. */
export function upload(file, dataset, onProgress) {
  const form = new FormData();
  if (dataset) form.set("dataset", dataset);
  form.set("file", file);
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    sending.onerror = () =>
      reject(
        new Error("It could not be sent: it is a folder or too large, or the server is away."),
      );
    sending.onload = () => {
      if (sending.status === 202) resolve(JSON.parse(sending.responseText));
      else if (sending.status === 401)
        resolve(signIn().then(() => upload(file, dataset, onProgress)));
      else reject(failure(sending.status, sending.responseText));
    };
    sending.open("POST", "v1/videos");
    sending.send(form);
  });
}

function failure(status, text) {
  try {
    const { code, message } = JSON.parse(text).error;
    return Object.assign(new Error(message), { code });
  } catch {
    return new Error(`The server answered with status ${status}.`);
  }
}

function signIn() {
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
    if (!response.ok) return say(failure(response.status, await response.text()).message);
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
    signOut.textContent = "Signing out failed. Try again";
    return;
  }
  delete localStorage.signedIn;
  location.reload();
};
