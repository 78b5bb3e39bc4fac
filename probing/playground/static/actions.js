// What the user can do. An action takes the state and the server's answer for that state, and
// returns the next state. It may throw an Error, whose message is shown.

import { RUN, legalUnderOther, movesOf, onlyUnderOther, showMessage } from "./page.js";

const MIDDLE_GAME = 20;
const SHORTEST_WITH_A_MIDDLE = 12;
let nRandomGames = 0;

/** A game of the rule set that is shown. */
function nextRandomGame(state) {
  const games = RUN.random_games[state.rules || RUN.rule_sets[0]];
  return games[nRandomGames++ % games.length];
}

function atPosition(state, moves, later) {
  return { ...state, moves, later, flips: [], explain: "" };
}

export const changing = (changes) => (state) => ({ ...state, ...changes });

export const loading = (transcript) => (state) => atPosition(state, transcript, "");

export const goingTo = (count) => (state) => {
  const line = movesOf(state.moves + state.later);
  const kept = Math.max(0, count);
  const moves = line.slice(0, kept).join("");
  return moves === state.moves ? state : atPosition(state, moves, line.slice(kept).join(""));
};

export const stepping = (by) => (state) => goingTo(movesOf(state.moves).length + by)(state);

export const playing = (name) => (state) => {
  const later = state.later.startsWith(name) ? state.later.slice(name.length) : "";
  return atPosition(state, state.moves + name, later);
};

/** Flips a disc, or undoes its flip. */
export const flipping = (name) => (state) => {
  const others = state.flips.filter((each) => each !== name);
  return { ...state, flips: state.flips.includes(name) ? others : [...others, name] };
};

/** A click on a board: an empty square is played, and a disc is flipped. */
export const choosing = (square) => (state, answer) => {
  const action = answer.before.board[square] === "." ? playing : flipping;
  return action(squareName(square))(state);
};

function inTheMiddle(state) {
  const length = movesOf(state.moves + state.later).length;
  return goingTo(Math.min(MIDDLE_GAME, Math.floor(length / 2)))(state);
}

export function randomGame(state) {
  return inTheMiddle(atPosition(state, "", nextRandomGame(state)));
}

/** A position with a disc that is worth flipping. The user's own game is never replaced. */
export function wherePossibleToFlip(state, answer) {
  const length = movesOf(state.moves + state.later).length;
  if (answer.telling_discs.length) return state;
  if (length === 0) {
    showMessage("An empty game has nothing to flip, so this is a random one.");
    return randomGame(state);
  }
  if (length < SHORTEST_WITH_A_MIDDLE) return state;
  const middle = inTheMiddle(state);
  showMessage(`No flip changes the legal moves there, so this is move ${movesOf(middle.moves).length} of the same game.`);
  return middle;
}

/** The disc is chosen by the rules alone, whether or not the edit works on it. */
export function randomFlip(state, answer) {
  const discs = answer.telling_discs;
  if (!discs.length) throw new Error("No single flip changes the legal moves here. Play a few more moves first.");
  return { ...state, flips: [squareName(discs[Math.floor(Math.random() * discs.length)])] };
}

/** The top move of the model with no edit. An illegal one is reported, and never replaced. */
export function modelMove(state, answer) {
  const { legal, top_move: top, why_illegal: whyIllegal } = answer.before;
  if (!legal.length) throw new Error("The game is over.");
  if (!answer.has_prediction) {
    showMessage("The model reads at least one move, so the first was drawn at random.");
    return playing(movesOf(nextRandomGame(state))[0])(state);
  }
  if (legalUnderOther(answer.before).includes(top)) {
    showMessage(`The model's top move was not played: ${squareName(top)} is ${onlyUnderOther(answer)}. Switch to them to play it.`);
    return state;
  }
  if (whyIllegal) throw new Error(`The model's top move was not played. ${whyIllegal}.`);
  return playing(squareName(top))(state);
}

export function likeliestLegal({ legal, probabilities }) {
  return legal.reduce((best, square) => (probabilities[square] > probabilities[best] ? square : best));
}
