// Small helpers for the page's elements. The names that no file imports, such as `OthelloBoard`,
// `squareName` and `percent`, are from the report's board.js.

export const byId = (id) => document.getElementById(id);

/** The run's name, checkpoints and random games: see `Session.describe`. */
export const RUN = JSON.parse(byId("run").textContent);

/** The name of the rule set of a mixture that the answer is not under. */
export function otherRules(answer) {
  return RUN.rule_sets.find((name) => name !== answer.rules);
}

/** The moves that only a mixture's other rule set allows, on the answer or on its "before". */
export function legalUnderOther(side) {
  return side.legal_under_other ?? [];
}

/** The verdict on one of those moves. */
export function onlyUnderOther(answer) {
  return `legal only under ${otherRules(answer)} rules, which are still possible`;
}

/** Leaves equal text alone, which a screen reader would otherwise announce again. */
export function setText(id, ...sentences) {
  const text = sentences.filter(Boolean).join(" ");
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** Fills a menu from [value, text] pairs. Its options are kept if they are equal, as it may be open. */
export function setOptions(id, options, chosen) {
  const select = byId(id);
  const wanted = JSON.stringify(options);
  if (select.dataset.options !== wanted) {
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    select.dataset.options = wanted;
  }
  select.value = chosen;
}

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export function setAvailable(id, isAvailable) {
  byId(id).setAttribute("aria-disabled", !isAvailable);
}

export function onClick(id, handler) {
  byId(id).addEventListener("click", () => {
    if (byId(id).getAttribute("aria-disabled") !== "true") handler();
  });
}

export function onChange(id, handler) {
  byId(id).addEventListener("change", (event) => handler(event.target.value));
}

const NOTE_SECONDS = 6;
let messageTimer;

/** A "note" goes away by itself. An "error" or a "wait" stays until it is closed or replaced. */
export function showMessage(text, kind = "note") {
  clearTimeout(messageTimer);
  byId("message").textContent = text;
  byId("message").dataset.kind = kind;
  if (text) keepClearOfBoards(byId("message").parentElement);
  if (text && kind === "note") messageTimer = setTimeout(() => showMessage(""), 1000 * NOTE_SECONDS);
}

/** Puts a floating box at the bottom of the screen, or at the top if it hides less of the boards there. */
function keepClearOfBoards(box) {
  const boards = [...document.querySelectorAll(".board:not([inert])")].map((board) => board.getBoundingClientRect());
  const hiddenAt = (edge) => {
    box.dataset.edge = edge;
    const { top, bottom } = box.getBoundingClientRect();
    return boards.reduce((sum, board) => sum + Math.max(0, Math.min(bottom, board.bottom) - Math.max(top, board.top)), 0);
  };
  box.dataset.edge = hiddenAt("top") < hiddenAt("bottom") ? "top" : "bottom";
}

byId("close-message").addEventListener("click", () => showMessage(""));
document.addEventListener("keydown", ({ key }) => key === "Escape" && showMessage(""));

/** Calls `change`. If that hides the focused control, the focus goes to another in the same card. */
export function keepingFocus(change) {
  const focused = document.activeElement;
  const card = focused.closest(".card");
  change();
  const canFocus = (element) => element.offsetParent !== null && !element.closest("[inert]");
  const hasMoved = ![focused, document.body].includes(document.activeElement);
  if (!card || hasMoved || canFocus(focused)) return;
  const controls = [card, document].flatMap((place) => [...place.querySelectorAll("button:not([tabindex='-1']), select")]);
  controls.find(canFocus)?.focus({ preventScroll: true });
}

/** "a", "a and b", "a, b and c". */
export function listed(items) {
  return new Intl.ListFormat("en-GB").format(items.map(String));
}

export function squareNumber(name) {
  return COLUMNS.indexOf(name[0]) + 8 * (Number(name[1]) - 1);
}

/** The names of a transcript's moves. */
export function movesOf(transcript) {
  return transcript.match(/../g) ?? [];
}

/** Why the model says nothing here. */
export function whyNoPrediction(answer) {
  if (!answer.moves) return "The model reads 1 to 59 moves, so it has nothing to say until the first is played.";
  return "The model reads 1 to 59 moves, so it has nothing to say after the 60th.";
}
