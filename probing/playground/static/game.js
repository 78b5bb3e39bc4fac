// Holds the page's state, and changes it one action at a time.
//
// Actions wait in a queue, and each starts from the state that the one before it left. So quick
// clicks all count, answers cannot overtake one another, and a refused action changes nothing.

import { modelMove, stepping } from "./actions.js";
import { START, questionAbout, readAddress, writeAddress } from "./address.js";
import { ask } from "./api.js";
import { byId, keepingFocus, showMessage } from "./page.js";

const REPLY_PAUSE_MS = 450;
const SLOW_MS = 500;

function questionOf(state) {
  return { ...questionAbout(state), flips: state.flips };
}

/** The chosen layer, or "" for the best one if this checkpoint has no probe of it. */
function layerToKeep(layer, { probed_layers: layers, step }) {
  if (!layer || layers.map(String).includes(layer)) return layer;
  if (layers.length) showMessage(`Step ${step.toLocaleString("en")} has no probe of layer ${layer}, so another layer is shown.`);
  return "";
}

export class Game {
  state = START;
  /** The server's answer for `state`. */
  answer = null;
  #queue = [];
  #isBusy = false;
  /** Counts the addresses opened. Back and Forward make it drop the work that was under way. */
  #visit = 0;
  #lastGroup = null;
  #panels = [];

  /** `draw(state, answer)` is called whenever the page has settled. */
  addPanel(draw) {
    this.#panels.push(draw);
  }

  /**
   * Queues an action of actions.js.
   * - `reply`: the model then moves, if it is its turn.
   * - `replyIfMoved`: the same, unless the action played no move, as a flip does not.
   * - `along`: 1 or -1. On the model's turn, step on that way through the game, and so keep it.
   * - `keepsLater`: the later moves stay, if the new position is in the same game.
   * - `group`: in a run of actions of one group, such as a slider's, only the last one counts.
   * - `isNewEntry`: whether Back returns to the state before the action.
   */
  do(action, { group = null, isNewEntry = true, ...options } = {}) {
    showMessage("");
    if (group && this.#queue.at(-1)?.group === group) this.#queue.pop();
    this.#queue.push({ action, group, isNewEntry, ...options });
    this.#work();
  }

  /** Shows the state in the address, or as much of it as the server accepts. */
  openAddress() {
    const state = readAddress();
    const unflipped = { ...state, flips: [] };
    const fallbacks = [unflipped, { ...unflipped, step: "" }, { ...unflipped, step: "", rules: "" }, START];
    showMessage("");
    this.#visit++;
    this.#queue = [{ action: () => state, fallbacks, along: 1, isNewEntry: false }];
    this.#work();
  }

  async #work() {
    if (this.#isBusy) return;
    this.#setBusy(true);
    while (this.#queue.length) await this.#perform(this.#queue.shift());
    this.#setBusy(false);
    this.#draw();
  }

  async #perform(task) {
    const visit = this.#visit;
    if (task.isReply && !this.#queue.length) {
      this.#draw(); // the user's own move, before the model answers it
      await new Promise((resolve) => setTimeout(resolve, REPLY_PAUSE_MS));
    }
    try {
      const state = task.action(this.state, this.answer);
      const answer = await this.#answerFor(state);
      if (visit === this.#visit) this.#accept(task, state, answer);
    } catch (error) {
      if (visit === this.#visit) this.#refuse(task, error);
    }
  }

  async #answerFor(state) {
    const question = questionOf(state);
    if (this.answer && JSON.stringify(question) === JSON.stringify(questionOf(this.state))) return this.answer;
    const waiting = state.flips.length ? "Preparing this checkpoint's edit, which is done once…" : "Waiting for the model…";
    const timer = setTimeout(() => byId("message").textContent || showMessage(waiting, "wait"), SLOW_MS);
    try {
      return await ask("position", question);
    } finally {
      clearTimeout(timer);
      if (byId("message").dataset.kind === "wait") showMessage("");
    }
  }

  #accept(task, state, answer) {
    const isFromAddress = Boolean(task.fallbacks);
    const hasMovedOn = answer.moves !== this.state.moves;
    if (this.state.flips.length && hasMovedOn && !isFromAddress) {
      showMessage("The flips were dropped, since they belong to one position. The browser's Back restores them.");
    }
    // Only a mixture's answer names its rules. They are kept, so that stepping back keeps the board.
    const rules = answer.rules ?? state.rules;
    if (state.rules && rules !== state.rules && !task.isFallback) {
      showMessage(`These moves are legal only under ${rules} rules, so the board has switched to those.`);
    }
    const line = this.state.moves + this.state.later;
    const later = task.keepsLater && line.startsWith(answer.moves) ? line.slice(answer.moves.length) : state.later;
    const layer = layerToKeep(state.layer, answer.checkpoint);
    this.state = { ...state, moves: answer.moves, flips: answer.flips, later, rules, layer };
    this.answer = answer;
    const continuesGroup = task.group && task.group === this.#lastGroup;
    this.#lastGroup = task.group;
    writeAddress(this.state, task.isNewEntry && !continuesGroup);

    const toPlay = answer.before.to_play;
    const isModelsTurn = state.you && toPlay && toPlay !== state.you;
    if (isModelsTurn && !state.flips.length) this.#takeModelsTurn(task, hasMovedOn);
  }

  #takeModelsTurn({ reply, replyIfMoved, along, group }, hasMovedOn) {
    const way = along < 0 && this.state.moves ? -1 : 1;
    if (along && (way < 0 || this.state.later)) {
      this.#queue.unshift({ action: stepping(way), along: way, group, isNewEntry: false });
    } else if (along || reply || (replyIfMoved && hasMovedOn)) {
      this.#queue.unshift({ action: modelMove, reply: true, isReply: true, isNewEntry: false });
    }
  }

  #refuse(task, error) {
    if (!task.isFallback) showMessage(error.message.replace(/^[a-z](?![1-8])/, capitalised), "error");
    if (task.fallbacks?.length) {
      const [state, ...fallbacks] = task.fallbacks;
      this.#queue.unshift({ action: () => state, fallbacks, isFallback: true, isNewEntry: false });
    }
  }

  #setBusy(isBusy) {
    this.#isBusy = isBusy;
    document.querySelector("main").setAttribute("aria-busy", isBusy);
  }

  #draw() {
    if (this.answer) keepingFocus(() => this.#panels.forEach((draw) => draw(this.state, this.answer)));
  }
}
