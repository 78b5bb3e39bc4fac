// Which earlier moves an attention head reads, from the last move and with the flips made.

import { changing } from "./actions.js";
import { questionAbout } from "./address.js";
import { LatestRequest } from "./api.js";
import { byId, listed, movesOf, onChange, setOptions, setText, whyNoPrediction } from "./page.js";

const N_NAMED_MOVES = 3;
const NOTABLE = 0.01;

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Under some rules a square is played more than once, and then its weights are added. */
function weightOverlay(weights, moves) {
  return (square) => {
    const weight = sum(weights.filter((_, index) => moves[index] === squareName(square)));
    const rounded = Math.round(100 * weight);
    return rounded > 0 && { text: rounded, heat: Math.sqrt(weight), words: `weight ${percent(weight)}` };
  };
}

function describeHead(head, weights, moves) {
  const read = [...weights.keys()].filter((index) => weights[index] >= NOTABLE);
  read.sort((one, other) => weights[other] - weights[one]);
  const named = read.slice(0, N_NAMED_MOVES).map((index) => `move ${index + 1} (${moves[index]}, ${percent(weights[index])})`);
  // Stick-breaking attention need not spend all its weight.
  const unspent = 1 - sum(weights);
  return [
    named.length ? `Head ${head} reads mostly ${listed(named)}.` : `Head ${head} reads no move much.`,
    unspent >= NOTABLE && `It gives ${percent(unspent)} to no move.`,
  ];
}

/** The head that gives most weight to one move before the last. Many of 64 heads are idle. */
function sharpestHead(weightsByHead) {
  const peaks = weightsByHead.map((weights) => Math.max(0, ...weights.slice(0, -1)));
  return peaks.indexOf(Math.max(...peaks));
}

function headOptions(weightsByHead, moves) {
  return weightsByHead.map((weights, head) => {
    const most = Math.max(...weights);
    return [head, `${head}: ${moves[weights.indexOf(most)]}, ${percent(most)}`];
  });
}

/** One pixel for each head and move, which the style sheet stretches. */
function drawChart(weightsByHead, chosen) {
  const [canvas, marker] = byId("heads").children;
  canvas.width = weightsByHead[0].length;
  canvas.height = weightsByHead.length;
  const context = canvas.getContext("2d");
  context.fillStyle = getComputedStyle(canvas).color;
  weightsByHead.forEach((weights, head) => {
    weights.forEach((weight, move) => {
      context.globalAlpha = Math.sqrt(weight);
      context.fillRect(move, head, 1, 1);
    });
  });
  marker.style.top = `${(100 * chosen) / canvas.height}%`;
  marker.style.height = `${100 / canvas.height}%`;
}

export function attentionPanel(game) {
  const choose = (changes) => game.do(changing(changes), { isNewEntry: false });
  const board = new OthelloBoard(byId("attention-board"), "The moves that the head reads");
  let shown = null;
  const request = new LatestRequest("attention", () => draw(...shown));
  onChange("head-layer", (layer) => choose({ head_layer: layer }));
  onChange("head", (head) => choose({ head }));
  byId("heads").firstElementChild.addEventListener("click", ({ target: canvas, offsetY }) => {
    choose({ head: String(Math.floor((canvas.height * offsetY) / canvas.clientHeight)) });
  });

  function draw(state, answer) {
    shown = [state, answer];
    const layers = answer.checkpoint.attention_layers;
    byId("attention").hidden = layers.length === 0;
    if (!layers.length) return;
    const layer = layers.find((each) => String(each) === state.head_layer) ?? layers[0];
    setOptions("head-layer", layers.map((each) => [each, each]), layer);
    request.set(answer.has_prediction ? { ...questionAbout(state), flips: state.flips, layer } : null);

    byId("heads").classList.toggle("empty", !request.answer);
    if (!request.answer) {
      const heads = [...byId("head").options].slice(1).map(({ value }) => [value, value]);
      setOptions("head", [["", "the sharpest"], ...heads], state.head);
      board.draw(answer.board);
      setText("attention-result", answer.has_prediction ? (request.error ?? "Reading the heads…") : whyNoPrediction(answer));
      return;
    }
    const { weights } = request.answer;
    const moves = movesOf(state.moves);
    const chosen = [...weights.keys()].find((each) => String(each) === state.head);
    const head = chosen ?? sharpestHead(weights);
    setOptions("head", [["", "the sharpest"], ...headOptions(weights, moves)], chosen ?? "");
    board.draw(answer.board, weightOverlay(weights[head], moves));
    setText("attention-result", ...describeHead(head, weights[head], moves));
    drawChart(weights, head);
  }
  return draw;
}
