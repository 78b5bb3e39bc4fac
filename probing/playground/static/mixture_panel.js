// For a mixture of rule sets: which one the boards are under, and the exact posterior by move.

import { changing } from "./actions.js";
import { RUN, byId, movesOf, onChange, otherRules, setText } from "./page.js";

/** The number of the move that ruled out the other rule set, or null if both are possible. */
function decidingMove(answer) {
  const move = answer.posterior_by_move[otherRules(answer)].indexOf(0);
  return move < 0 ? null : move;
}

function describeChoice(answer) {
  const other = otherRules(answer);
  const reason = answer.ruled_out[other];
  if (!reason) return "The moves so far are legal under both rule sets, so you can switch.";
  return `The ${other} rules are ruled out at ${reason}.`;
}

function describeChart(answer) {
  const [first] = RUN.rule_sets;
  const byMove = answer.posterior_by_move[first];
  const move = decidingMove(answer);
  return (
    `The probability of ${first} rules by move, from ${percent(byMove[0])} at the start ` +
    `to ${percent(byMove.at(-1))} ${move ? `from move ${move} on` : "now"}. The table after it has each value.`
  );
}

/** A column for each move, in which the rule sets' probabilities are stacked, the first lowest. */
function drawChart(answer) {
  const [lower, upper] = byId("posterior-columns").children;
  const byMove = answer.posterior_by_move[RUN.rule_sets[0]];
  upper.setAttribute("d", byMove.map((share, move) => `M${move},0h1V${1 - share}h-1z`).join(""));
  lower.setAttribute("d", byMove.map((share, move) => `M${move},1h1V${1 - share}h-1z`).join(""));
  byId("posterior-chart").setAttribute("aria-label", describeChart(answer));
}

/** The chart's values, up to the move after which they cannot change. */
function drawTable(answer) {
  const moves = movesOf(answer.moves);
  const body = byId("posterior-table").tBodies[0];
  body.replaceChildren();
  for (let move = 0; move <= (decidingMove(answer) ?? moves.length); move++) {
    const row = addElement(body, "tr");
    addElement(row, "th", { scope: "row" }, move);
    addElement(row, "td", {}, move ? moves[move - 1] : "the start");
    for (const name of RUN.rule_sets) addElement(row, "td", {}, percent(answer.posterior_by_move[name][move]));
  }
}

export function mixturePanel(game) {
  // The other board may not have the flipped discs, or may have one on the square to explain.
  onChange("rules", (rules) => game.do(changing({ rules, flips: [], explain: "" })));

  return (state, answer) => {
    byId("rules").value = answer.rules;
    for (const option of byId("rules").options) option.disabled = option.value in answer.ruled_out;
    for (const label of document.querySelectorAll(".shown-rules")) label.textContent = `${answer.rules} rules`;
    setText("rules-choice", describeChoice(answer));
    for (const name of RUN.rule_sets) setText(`posterior-${name}`, percent(answer.posterior[name]));
    drawChart(answer);
    drawTable(answer);
  };
}
