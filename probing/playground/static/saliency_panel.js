// Which discs make the model choose a move. It is computed on request, as it flips every disc.

import { changing } from "./actions.js";
import { questionAbout } from "./address.js";
import { LatestRequest } from "./api.js";
import { byId, legalUnderOther, listed, onChange, onlyUnderOther, setOptions, setText, showMessage, squareNumber, whyNoPrediction } from "./page.js";

const N_NAMED_DISCS = 3;
const LIKELY = 0.01;
const NOTABLE = 0.03;

/** The legal moves, and any other empty squares that the model finds likely or the user has chosen. */
function moveOptions(side, chosen) {
  const { board, probabilities, legal } = side;
  const squares = [...probabilities.keys()].filter(
    (square) => board[square] === "." && (legal.includes(square) || probabilities[square] >= LIKELY || squareName(square) === chosen),
  );
  return squares.map((square) => {
    let verdict = legal.includes(square) ? "" : ", illegal";
    if (legalUnderOther(side).includes(square)) verdict = ", other rules";
    return [squareName(square), `${squareName(square)} (${percent(probabilities[square])}${verdict})`];
  });
}

function saliencyOverlay({ saliency, probability }) {
  // The move's own probability is the least full scale, so that a map of noise looks faint.
  const largest = Math.max(probability, LIKELY, ...saliency.map(Math.abs));
  return (square) => {
    const value = saliency[square];
    if (value === null) return null;
    return {
      marks: value < 0 ? ["against"] : [],
      text: Math.round(100 * value) || "",
      heat: Math.abs(value) / largest,
      words: `saliency ${Math.round(1000 * value) / 10} points`,
    };
  };
}

/** The names of the few discs whose saliency is largest, with this sign. */
function strongest(saliency, sign) {
  const squares = [...saliency.keys()].filter((square) => sign * saliency[square] >= NOTABLE);
  squares.sort((one, other) => sign * (saliency[other] - saliency[one]));
  return squares.slice(0, N_NAMED_DISCS).map(squareName);
}

function describeSaliency({ move, probability, is_legal: isLegal, flips, saliency }, answer) {
  const verdict = legalUnderOther(answer.before).includes(squareNumber(move)) ? onlyUnderOther(answer) : "illegal";
  const supporting = strongest(saliency, 1);
  const opposing = strongest(saliency, -1);
  return [
    `The model gives ${percent(probability)} to ${move}.`,
    // A move with no probability has none to lose: its positive values come from the mean alone.
    probability >= LIKELY && (supporting.length ? `It leans most on ${listed(supporting)}.` : "No one disc stands out."),
    opposing.length > 0 && `Most against it: ${listed(opposing)}.`,
    !isLegal && `The move is ${verdict}.`,
    flips.length > 0 && `By the rules, the move flanks ${listed(flips.map(squareName))}.`,
  ];
}

export function saliencyPanel(game) {
  const explain = (name) => game.do(changing({ explain: name }), { isNewEntry: false });
  const onChoose = (square) => {
    if (game.answer.before.board[square] === ".") explain(squareName(square));
    else showMessage(`${squareName(square)} is not empty, so it is no move to explain.`);
  };
  const board = new OthelloBoard(byId("saliency-board"), "The saliency of each disc", onChoose);
  let shown = null;
  const request = new LatestRequest("saliency", () => draw(...shown));
  onChange("explain", explain);

  function draw(state, answer) {
    shown = [state, answer];
    const { before } = answer;
    const canExplain = answer.checkpoint.can_flip && answer.has_prediction && before.legal.length > 0;
    byId("saliency").hidden = !answer.checkpoint.can_flip;
    byId("saliency-board").inert = !canExplain;
    setOptions("explain", [["", "choose a move"], ...(canExplain ? moveOptions(before, state.explain) : [])], state.explain);
    request.set(canExplain && state.explain ? { ...questionAbout(state), move: state.explain } : null);

    if (request.answer) {
      const isExplained = (square) => square === squareNumber(request.answer.move);
      const explained = (square) => isExplained(square) && { marks: ["legal", "top"], text: "?", words: "the move explained" };
      board.draw(before.board, explained, saliencyOverlay(request.answer));
      setText("saliency-result", ...describeSaliency(request.answer, answer));
      return;
    }
    board.draw(before.board, marking(before.legal, "legal", "legal"));
    if (!answer.has_prediction) setText("saliency-result", whyNoPrediction(answer));
    else if (!canExplain) setText("saliency-result", "The game is over, so there is no move to explain.");
    else if (request.error) setText("saliency-result", `${request.error.replace(/\.$/, "")}. Click the square to try again.`);
    else if (state.explain) setText("saliency-result", "Flipping each disc in turn…");
    else setText("saliency-result", "Click an empty square here to see which discs make the model choose it.");
  }
  return draw;
}
