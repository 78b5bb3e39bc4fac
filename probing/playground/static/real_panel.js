// The real board, with the probabilities of the model with no edit.

import { choosing, likeliestLegal, playing } from "./actions.js";
import { byId, legalUnderOther, movesOf, onClick, onlyUnderOther, otherRules, setText, squareNumber, whyNoPrediction } from "./page.js";

/** The overlay of the model's moves on `side`: the answer itself, or its "before". */
export function modelOverlay(side) {
  const others = legalUnderOther(side);
  const possible = [...side.legal, ...others];
  const overlay = moveOverlay(side.probabilities, possible, possible.length ? side.top_move : null);
  return (square) => {
    const added = overlay(square);
    if (!others.includes(square)) return added;
    const marks = added.marks.map((mark) => (mark === "legal" ? "under-other" : mark));
    return { ...added, marks, words: added.words.replace("legal", "legal only under the other rules") };
  };
}

export function flipsOverlay(answer) {
  return marking(answer.flips.map(squareNumber), "flipped", "flipped inside the model");
}

/** `side` is the answer itself, or its "before". */
export function describeTopMove(answer, side) {
  const { top_move: top, why_illegal: whyIllegal, probabilities, legal } = side;
  const shareOf = (squares) => percent(squares.reduce((sum, square) => sum + probabilities[square], 0));
  const others = legalUnderOther(side);
  let verdict = whyIllegal ? whyIllegal.replace(/^.. is /, "") : "legal";
  if (others.includes(top)) verdict = onlyUnderOther(answer);
  const toOthers = others.length ? `, and ${shareOf(others)} to those that only ${otherRules(answer)} rules allow` : "";
  return (
    `The model's top move, ${squareName(top)} (${percent(probabilities[top])}), is ${verdict}. ` +
    `It gives ${shareOf(legal)} to legal moves${toOthers}.`
  );
}

function canMove(side) {
  return side.legal.length > 0 || legalUnderOther(side).length > 0;
}

function describeVerdict(answer) {
  if (!answer.has_prediction) return whyNoPrediction(answer);
  if (!canMove(answer.before)) return "No move is legal, so there is none to predict.";
  const passes = answer.passes === 1 ? "one pass" : `${answer.passes} passes`;
  const aboutPasses = answer.passes ? ` This game has had ${passes}, and no token tells the model so.` : "";
  return describeTopMove(answer, answer.before) + aboutPasses;
}

export function realPanel(game) {
  const onChoose = (square) => game.do(choosing(square), { replyIfMoved: true });
  const board = new OthelloBoard(byId("real-board"), "The real board", onChoose);
  const playBestLegal = (state, answer) => playing(squareName(likeliestLegal(answer.before)))(state);
  onClick("best-legal", () => game.do(playBestLegal, { reply: true }));

  return (state, answer) => {
    const { before } = answer;
    const lastMove = marking(movesOf(answer.moves).slice(-1).map(squareNumber), "last", "the last move");
    board.draw(before.board, lastMove, flipsOverlay(answer), modelOverlay(before));

    const needsAnotherMove = before.legal.length > 0 && before.why_illegal !== null;
    const isIllegal = canMove(before) && before.why_illegal !== null && !legalUnderOther(before).includes(before.top_move);
    setText("verdict", describeVerdict(answer));
    byId("verdict").classList.toggle("bad", isIllegal);
    byId("best-legal").hidden = !needsAnotherMove;
    if (needsAnotherMove) setText("best-legal", `Play its likeliest legal move, ${squareName(likeliestLegal(before))}`);
  };
}
