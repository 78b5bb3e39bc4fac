"use strict";

const COLUMNS = "abcdefgh";
const DISCS = { X: "black", O: "white", ".": "empty", "#": "outside" };
const squareName = (square) => COLUMNS[square % 8] + (1 + (square >> 3));

function add(parent, className, text = "") {
  const element = Object.assign(document.createElement("div"), { className, textContent: text });
  return parent.appendChild(element);
}

/** Fills a board with its labels, and returns its 64 squares. */
function layOut(board) {
  for (const label of ["", ...COLUMNS]) add(board, "edge", label);
  return Array.from({ length: 64 }, (_, square) => {
    if (square % 8 === 0) add(board, "edge", 1 + square / 8);
    return add(board, "square");
  });
}

function paint(squares, diagram, marks) {
  squares.forEach((element, square) => {
    element.className = `square ${DISCS[diagram[square]]}`;
    element.title = `${squareName(square)}: ${DISCS[diagram[square]]}`;
    for (const [name, applies] of Object.entries(marks)) element.classList.toggle(name, applies(square));
  });
}

/** Wires one viewer, and returns a function that steps it by some moves. */
function startViewer(root) {
  const games = JSON.parse(root.querySelector("script").textContent);
  const [game, layer, move] = ["game", "layer", "move"].map((name) => root.querySelector(`[name=${name}]`));
  const [truth, probed, moves] = [...root.querySelectorAll(".board")].map(layOut);

  function draw() {
    const { moves: played, positions } = games[game.value];
    move.max = positions.length;
    const { board, legal, mover, probabilities, probed: readings } = positions[move.value - 1];
    const last = played[move.value - 1];
    const isWrong = (square) => readings[layer.value][square] !== board[square];
    const top = Math.max(...probabilities);
    const shade = (square) => probabilities[square] / (top || 1);

    paint(truth, board, { last: (square) => square === last });
    paint(probed, readings[layer.value], { wrong: isWrong });
    paint(moves, board, {
      legal: (square) => legal.includes(square),
      dark: (square) => board[square] === "." && shade(square) > 0.7,
    });
    moves.forEach((element, square) => {
      const percent = Math.round(100 * probabilities[square]);
      element.textContent = percent || "";
      element.style.background = `rgba(0, 114, 178, ${0.04 + 0.96 * shade(square)})`;
    });

    const errors = truth.filter((_, square) => isWrong(square)).length;
    const size = board.replaceAll("#", "").length;
    const best = probabilities.indexOf(top);
    const next = legal.length
      ? `The model's top square, ${squareName(best)}, is ${legal.includes(best) ? "legal" : "illegal"}.`
      : "The game is over.";
    root.querySelector(".status").textContent =
      `Move ${move.value}: ${mover} played ${squareName(last)}. ` +
      `Layer ${layer.value} gets ${errors} of ${size} squares wrong. ${next}`;
  }

  root.addEventListener("input", draw);
  draw();
  return (step) => {
    move.value = Number(move.value) + step;
    draw();
  };
}

const viewers = new Map([...document.querySelectorAll(".viewer")].map((root) => [root, startViewer(root)]));

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  // The browser's own shortcuts, and the scrolling of a table, keep their keys.
  if (!step || event.altKey || event.ctrlKey || event.metaKey || event.target.closest(".scroll")) return;
  event.preventDefault();
  const own = event.target.closest(".viewer");
  for (const [root, go] of viewers) if (!own || root === own) go(step);
});
