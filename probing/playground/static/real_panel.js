// The real board, with the probabilities of the model with no edit.

import { choosing, likeliestLegal, playing } from "./actions.js";
import { byId, movesOf, onClick, setText, squareNumber, whyNoPrediction } from "./page.js";

/** The overlay of the model's moves on `side`: the answer itself, or its "before". */
export function modelOverlay(side) {
  return moveOverlay(side.probabilities, side.legal, side.legal.length ? side.top_move : null);
}

export function flipsOverlay(answer) {
  return marking(answer.flips.map(squareNumber), "flipped", "flipped inside the model");
}

export function describeTopMove({ top_move: top, why_illegal: whyIllegal, probabilities, legal }) {
  const legalShare = legal.reduce((sum, square) => sum + probabilities[square], 0);
  const verdict = whyIllegal ? whyIllegal.replace(/^.. is /, "") : "legal";
  return (
    `The model's top move, ${squareName(top)} (${percent(probabilities[top])}), is ${verdict}. ` +
    `It gives ${percent(legalShare)} to legal moves.`
  );
}

function describeVerdict(answer) {
  if (!answer.has_prediction) return whyNoPrediction(answer);
  if (!answer.before.legal.length) return "No move is legal, so there is none to predict.";
  const passes = answer.passes === 1 ? "one pass" : `${answer.passes} passes`;
  const aboutPasses = answer.passes ? ` This game has had ${passes}, and no token tells the model so.` : "";
  return describeTopMove(answer.before) + aboutPasses;
}

export function realPanel(game) {
  const onChoose = (square) => game.do(choosing(square), { reply: true });
  const board = new OthelloBoard(byId("real-board"), "The real board", onChoose);
  const playBestLegal = (state, answer) => playing(squareName(likeliestLegal(answer.before)))(state);
  onClick("best-legal", () => game.do(playBestLegal, { reply: true }));

  return (state, answer) => {
    const { before } = answer;
    const lastMove = marking(movesOf(answer.moves).slice(-1).map(squareNumber), "last", "the last move");
    board.draw(before.board, lastMove, flipsOverlay(answer), modelOverlay(before));

    const isIllegal = before.legal.length > 0 && before.why_illegal !== null;
    setText("verdict", describeVerdict(answer));
    byId("verdict").classList.toggle("bad", isIllegal);
    byId("best-legal").hidden = !isIllegal;
    if (isIllegal) setText("best-legal", `Play its likeliest legal move, ${squareName(likeliestLegal(before))}`);
  };
}
