// The board that the report's viewer and the playground share.
//
// A diagram is 64 symbols: X for black, O for white, . for empty and # off the board.
// An overlay is a function from a square to what it adds to that square, or to nothing:
//   { marks: classes of board.css, text, heat: 0 to 1, words: the same for a screen reader }

const COLUMNS = "abcdefgh";
const DISCS = { X: "black", O: "white", ".": "empty", "#": "outside" };
const ARROW_STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function squareName(square) {
  return COLUMNS[square % 8] + (1 + Math.floor(square / 8));
}

function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function opponentOf(colour) {
  return colour === "black" ? "white" : "black";
}

/** A fraction as a whole percentage, which reads 0% or 100% only if it is within 0.05% of that. */
function percent(fraction) {
  const value = 100 * fraction;
  const needsDecimal = (value >= 0.05 && value < 0.95) || (value > 99.05 && value < 99.95);
  return `${value.toFixed(needsDecimal ? 1 : 0)}%`;
}

function addElement(parent, tag, attributes = {}, text = "") {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** "The game is over: ...", with the winner. */
function describeEnd(diagram) {
  const black = diagram.split("X").length - 1;
  const white = diagram.split("O").length - 1;
  if (black === white) return `The game is over: a draw, ${black} to ${white}.`;
  if (black > white) return `The game is over: Black wins, ${black} to ${white}.`;
  return `The game is over: White wins, ${white} to ${black}.`;
}

/** Whose turn it is. If the side that has just moved is to play, the other side has passed. */
function describeTurn(toPlay, mover) {
  const turn = `${capitalised(toPlay)} to play.`;
  if (toPlay !== mover) return turn;
  return `${capitalised(opponentOf(toPlay))} has no move and passes. ${turn}`;
}

/** An overlay that gives one mark to some squares. */
function marking(squares, mark, words) {
  return (square) => squares.includes(square) && { marks: [mark], words };
}

/** An overlay of the model's probabilities and the legal moves. `top` is its top move, or null. */
function moveOverlay(probabilities, legal, top) {
  const highest = Math.max(...probabilities) || 1;
  return (square) => {
    const probability = probabilities[square];
    const rounded = Math.round(100 * probability);
    const isLegal = legal.includes(square);
    const isShown = rounded > 0 || square === top;
    const marks = [];
    const words = [];
    if (isLegal) {
      marks.push("legal");
      words.push("legal");
    } else if (isShown && legal.length) {
      marks.push("illegal");
      words.push("illegal");
    }
    if (isShown) words.push(percent(probability));
    if (square === top) {
      marks.push("top");
      words.push("the model's top move");
    }
    return { marks, text: isShown ? rounded : "", heat: probability / highest, words: words.join(", ") };
  };
}

/** An overlay that crosses the squares on which the diagram `read` differs from `truth`. */
function misreadOverlay(read, truth) {
  return (square) =>
    read[square] !== truth[square] && { marks: ["wrong"], words: `misread, should be ${DISCS[truth[square]]}` };
}

class OthelloBoard {
  /** With `onChoose(square)`, the squares are buttons, and the arrow keys move among them. */
  constructor(root, label, onChoose = null) {
    this.onChoose = onChoose;
    root.classList.add("board");
    root.setAttribute("role", onChoose ? "grid" : "table");
    root.setAttribute("aria-label", label);

    // Each square's label has its name, so a screen reader needs no coordinates.
    const letters = addElement(root, "div", { class: "rank", "aria-hidden": "true" });
    addElement(letters, "span", { class: "edge side" });
    this.letters = [...COLUMNS].map((letter) => addElement(letters, "span", { class: "edge" }, letter));

    this.ranks = [];
    this.squares = [];
    for (let row = 0; row < 8; row++) {
      const rank = addElement(root, "div", { class: "rank", role: "row" });
      addElement(rank, "span", { class: "edge side", "aria-hidden": "true" }, row + 1);
      this.ranks.push(rank);
      for (let column = 0; column < 8; column++) this.squares.push(this.addSquare(rank, 8 * row + column));
    }
    if (onChoose) this.setTabStop(27);
  }

  addSquare(rank, square) {
    if (!this.onChoose) {
      const cell = addElement(rank, "div", { class: "cell", role: "cell" });
      return addElement(cell, "div", { class: "square", role: "img" });
    }
    const cell = addElement(rank, "div", { class: "cell", role: "gridcell" });
    const button = addElement(cell, "button", { class: "square", type: "button", "data-square": squareName(square) });
    // The second click of a double click would flip the disc that the first has played.
    button.addEventListener("click", ({ detail: nClicks }) => nClicks < 2 && this.onChoose(square));
    button.addEventListener("focus", () => this.setTabStop(square));
    button.addEventListener("keydown", (event) => this.moveFocus(event, square));
    return button;
  }

  /** The Tab key stops once on a board, at this square. */
  setTabStop(stop) {
    this.squares.forEach((button, square) => (button.tabIndex = square === stop ? 0 : -1));
  }

  moveFocus(event, square) {
    const step = ARROW_STEPS[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const row = Math.floor(square / 8) + step[0];
    const column = (square % 8) + step[1];
    // A square outside a 6 x 6 board is hidden, and so takes no focus.
    if (row >= 0 && row < 8 && column >= 0 && column < 8) this.squares[8 * row + column].focus();
  }

  draw(diagram, ...overlays) {
    for (let line = 0; line < 8; line++) {
      const isOutside = diagram[9 * line] === "#"; // the line's square on the diagonal
      this.ranks[line].hidden = isOutside;
      this.letters[line].hidden = isOutside;
    }
    this.squares.forEach((element, square) => {
      const disc = DISCS[diagram[square]];
      const added = overlays.map((overlay) => overlay(square)).filter(Boolean);
      const marks = added.flatMap((each) => each.marks ?? []);
      const words = added.map((each) => each.words).filter(Boolean);
      const label = `${squareName(square)}: ${[disc, ...words].join(", ")}`;
      element.parentElement.hidden = disc === "outside";
      element.className = ["square", disc, ...marks].join(" ");
      element.textContent = added.map((each) => each.text ?? "").join("");
      element.style.setProperty("--heat", Math.max(0, ...added.map((each) => each.heat ?? 0)).toFixed(3));
      element.title = label;
      element.setAttribute("aria-label", label);
    });
  }
}
