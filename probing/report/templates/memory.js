"use strict";

/** Keeps the reader's place through a reload or Back, for as long as the tab is open. */
const pageMemory = {
  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`${location.pathname} ${name}`));
    } catch {
      return null; // a sandboxed page, such as a mail's preview, has no storage
    }
  },
  set(name, value) {
    try {
      sessionStorage.setItem(`${location.pathname} ${name}`, JSON.stringify(value));
    } catch {}
  },
};
