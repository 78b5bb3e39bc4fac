// The game's controls: whose turn it is, stepping, the sides, the checkpoint and the transcript.

import { changing, goingTo, loading, modelMove, randomGame, stepping } from "./actions.js";
import { byId, movesOf, onChange, onClick, setAvailable, setText, showMessage } from "./page.js";

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    showMessage(`Copied ${what}.`);
  } catch {
    showMessage(`The browser refused to copy ${what}: ${text}`, "error");
  }
}

function describeGame(answer) {
  const { board, to_play: toPlay } = answer.before;
  const moves = movesOf(answer.moves);
  const lastMove = answer.mover && `Move ${moves.length}: ${capitalised(answer.mover)} played ${moves.at(-1)}.`;
  return [lastMove, toPlay ? describeTurn(toPlay, answer.mover) : describeEnd(board)];
}

export function toolbar(game) {
  const slider = byId("move");
  const transcript = byId("transcript");
  const step = (by) => game.do(stepping(by), { along: by });
  let drawnState = null;

  onClick("previous", () => step(-1));
  onClick("next", () => step(1));
  onClick("model-move", () => game.do(modelMove, { reply: true }));
  onClick("random-game", () => game.do(randomGame, { along: 1 }));
  onClick("new-game", () => game.do(loading(""), { reply: true }));
  onClick("copy-moves", () => copy(game.state.moves, "the moves"));
  onClick("copy-link", () => copy(location.href, "the link"));
  onChange("you", (you) => game.do(changing({ you: you === "both" ? "" : you }), { reply: true }));
  onChange("step", (step) => game.do(changing({ step })));
  slider.addEventListener("input", () => {
    const count = Number(slider.value);
    game.do(goingTo(count), { group: "slider", along: count < movesOf(game.state.moves).length ? -1 : 1 });
  });
  byId("transcript-form").addEventListener("submit", (event) => {
    event.preventDefault();
    game.do(loading(transcript.value), { keepsLater: true, along: 1 });
  });
  document.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
    if (by && !isShortcut && !event.target.closest("input, select, .board")) step(by);
  });

  return (state, answer) => {
    const count = movesOf(state.moves).length;
    setText("turn", ...describeGame(answer));
    byId("turn-disc").dataset.colour = answer.before.to_play ?? "";
    slider.max = count + movesOf(state.later).length;
    slider.value = count;
    setAvailable("previous", count > 0);
    setAvailable("next", state.later !== "");
    setAvailable("model-move", answer.before.legal.length > 0);
    byId("you").value = state.you || "both";
    byId("step").value = answer.checkpoint.step;
    // A refused transcript leaves the state as it was, and stays in its box to be corrected.
    if (state !== drawnState) transcript.value = state.moves;
    drawnState = state;
  };
}
