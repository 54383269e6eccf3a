// Requests to the API.

import { signIn } from "./session.js";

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
      if (signal?.aborted) throw error;
      throw Object.assign(new Error("The server cannot be reached."), { code: "unavailable" });
    });
    if (response.status === 401) {
      await signIn();
    } else if (response.status === 202 && method === "GET") {
      // Repeating the request before its job has ended would restart a job that was cancelled.
      await pause(0.5, signal);
      const job = await untilEnded(await response.json(), signal, onProgress);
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

export const send = (method, path, body) => request(path, {}, { method, body });
export const datasetPath = (name) => `datasets/${encodeURIComponent(name)}`;
export const isUnderWay = (work) => work?.status === "queued" || work?.status === "running";

/** Has the view that is on show bring itself up to date. */
export const announceChange = () => dispatchEvent(new Event("changed"));

/** Follows a job, also through a restart of the server, and resolves to it as it has ended. */
export async function untilEnded(job, signal, onProgress) {
  while (isUnderWay(job)) {
    onProgress?.(job);
    await pause(1, signal);
    job = await json(`jobs/${job.id}`, {}, { signal }).catch((error) => {
      if (error.code !== "unavailable") throw error;
      return { ...job, error };
    });
  }
  return job;
}

/** Resolves to `absent` where the API has no such thing, such as a data set with no clips yet. */
export const orElse = (absent) => (error) => {
  if (error.code !== "not_found") throw error;
  return absent;
};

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
export function upload(path, fields, onProgress) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) form.set(name, value);
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    sending.onerror = () =>
      reject(
        new Error("It could not be sent: it is a folder or too large, or the server is away."),
      );
    sending.onload = () => {
      const known = sending.getResponseHeader("Kinesight-Known") === "true";
      if (sending.status < 300) resolve({ ...JSON.parse(sending.responseText), known });
      else if (sending.status === 401)
        resolve(signIn().then(() => upload(path, fields, onProgress)));
      else reject(failure(sending.status, sending.responseText));
    };
    sending.open("POST", `v1/${path}`);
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
