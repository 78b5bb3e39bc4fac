// Requests to the server.

/** The server's answer. A refusal is thrown as an Error that has the server's message. */
export async function ask(name, question) {
  let response;
  try {
    response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(question),
    });
  } catch {
    throw new Error("The playground's server does not answer. Start it again with analyze.py play.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** A panel's own request, of which only the newest counts. `onAnswer` is called when that arrives. */
export class LatestRequest {
  answer = null;
  error = null;
  #asked = "null";
  #count = 0;
  #isReporting = false;

  constructor(name, onAnswer) {
    this.name = name;
    this.onAnswer = onAnswer;
  }

  /** A new question, or null for none, drops the old answer at once. One that failed is asked again. */
  async set(question) {
    const isRetry = this.error !== null && !this.#isReporting;
    if (JSON.stringify(question) === this.#asked && !isRetry) return;
    this.#asked = JSON.stringify(question);
    this.answer = null;
    this.error = null;
    const number = ++this.#count;
    if (!question) return;
    const [outcome] = await Promise.allSettled([ask(this.name, question)]);
    if (number !== this.#count) return;
    this.answer = outcome.value ?? null;
    this.error = outcome.reason?.message ?? null;
    this.#isReporting = true; // the panel draws itself, and sets the same question
    this.onAnswer();
    this.#isReporting = false;
  }
}
