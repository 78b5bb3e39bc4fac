// The flipped board, with the probabilities of the edited model.

import { changing, choosing, flipping, randomFlip, wherePossibleToFlip } from "./actions.js";
import { byId, listed, onClick, otherRules, setText, showMessage } from "./page.js";
import { describeTopMove, flipsOverlay, modelOverlay } from "./real_panel.js";

const METHODS = {
  add: "adds the probe's direction for the disc",
  gradient: "changes the activations by gradient descent, so that the probe reads the other colour",
  regression: "adds the difference that the disc's colour makes to the activations, fitted by regression",
};
const VARIANTS = {
  new_state_only: "adds the probe's direction for the disc's new colour alone",
  plain_descent: "changes the activations by gradient descent, without Adam, so that the probe reads the other colour",
};

function describeMethod(edit) {
  if (!edit) return "This checkpoint's edit is prepared at its first flip.";
  const layers = `${edit.layers.length > 1 ? "layers" : "layer"} ${listed(edit.layers)}`;
  const how = VARIANTS[edit.variant] ?? METHODS[edit.method];
  const method = `The method, “${edit.method}”, ${how} (${layers}; scale ${edit.scale}).`;
  const choice = "Of the methods tried, it did best in calibration.";
  if (edit.error === undefined) return `${method} ${choice}`;
  const controls = [`${edit.null_error.toFixed(2)} with no edit`];
  if (edit.logit_edit_error !== undefined) controls.push(`${edit.logit_edit_error.toFixed(2)} with an edit of the logits alone`);
  const errors = `${edit.error.toFixed(2)}, against ${listed(controls)}`;
  if (edit.is_saved) return `${method} ${choice} On ${edit.n_cases} held-out flips, its mean error is ${errors}.`;
  return (
    `${method} This checkpoint has no saved edit results, so it was calibrated quickly. ` +
    `On ${edit.n_cases} other flips, its mean error is ${errors}. This command measures it on more, with every control:`
  );
}

function describeFlips(answer) {
  const flips = `Flipping ${listed(answer.flips)}`;
  if (!answer.legal.length) return [`${flips} leaves no legal move, so there is no error to count.`];
  const changes = [];
  if (answer.made_legal.length) changes.push(`${listed(answer.made_legal.map(squareName))} legal`);
  if (answer.made_illegal.length) changes.push(`${listed(answer.made_illegal.map(squareName))} illegal`);
  return [
    changes.length ? `${flips} makes ${changes.join(", and ")}.` : `${flips} changes no legal move.`,
    answer.to_play !== answer.before.to_play && `On this board, ${describeTurn(answer.to_play, answer.mover)}`,
    `The error on this board is ${answer.null_error} before the edit, and ${answer.top_n_error} after it.`,
    answer.why_illegal && describeTopMove(answer, answer),
    answer.posterior?.[otherRules(answer)] > 0 &&
      `Caution: the error counts ${answer.rules} moves alone, but the model may rightly expect ${otherRules(answer)} moves too.`,
  ];
}

function describeInvitation(answer) {
  if (!answer.checkpoint.can_flip) return "A flip needs a probe. “Inside the model” has the command that fits one.";
  if (!answer.has_prediction) return "Once the model has a position to read, click any disc to flip it inside the model.";
  return "Click any disc of the real board to flip it inside the model, and see whether its moves follow.";
}

function drawChanges(answer) {
  const body = byId("changes").tBodies[0];
  body.replaceChildren();
  for (const [squares, becomes] of [[answer.made_legal, "+ legal"], [answer.made_illegal, "− illegal"]]) {
    for (const square of squares) {
      const row = addElement(body, "tr");
      addElement(row, "th", { scope: "row" }, squareName(square));
      addElement(row, "td", {}, becomes);
      addElement(row, "td", {}, percent(answer.before.probabilities[square]));
      addElement(row, "td", {}, percent(answer.probabilities[square]));
    }
  }
  byId("changes").hidden = body.rows.length === 0;
}

export function flipPanel(game) {
  const onChoose = (square) => game.do(choosing(square), { replyIfMoved: true });
  const board = new OthelloBoard(byId("flip-board"), "The flipped board", onChoose);
  onClick("undo-all", () => game.do(changing({ flips: [] })));
  onClick("show-me", () => {
    game.do(wherePossibleToFlip);
    game.do(randomFlip);
  });

  let shownFlips = null;

  /** On a phone, a disc is flipped on one board and the result is further down the page. */
  function repeatIfOutOfSight(answer) {
    const isNew = shownFlips !== null && shownFlips !== String(answer.flips);
    const { top, bottom } = byId("flip-result").getBoundingClientRect();
    const isOutOfSight = top > window.innerHeight || bottom < 0;
    const hasMessage = byId("message").textContent !== "";
    if (isNew && answer.flips.length && isOutOfSight && !hasMessage) showMessage(byId("flip-result").textContent);
    shownFlips = String(answer.flips);
  }

  function drawUndoButtons(flips) {
    byId("undo-each").replaceChildren();
    for (const name of flips) {
      const button = addElement(byId("undo-each"), "button", { type: "button", class: "chip" }, `Undo ${name}`);
      button.addEventListener("click", () => game.do(flipping(name)));
    }
  }

  return (state, answer) => {
    const { checkpoint } = answer;
    const hasFlips = answer.flips.length > 0;
    const hadFocus = byId("flip").contains(document.activeElement);
    byId("flip-board").inert = !hasFlips;
    byId("invitation").hidden = hasFlips;
    byId("show-me").hidden = !checkpoint.can_flip;
    byId("undo-all").hidden = !hasFlips;
    byId("flip-details").hidden = !hasFlips;
    setText("invitation-text", describeInvitation(answer));
    setText("flip-result", ...(hasFlips ? describeFlips(answer) : []));
    setText("method", checkpoint.can_flip && describeMethod(checkpoint.edit));
    setText("edit-command", checkpoint.edit_command);
    byId("edit-command").hidden = !checkpoint.edit || checkpoint.edit.is_saved;
    drawChanges(answer);
    drawUndoButtons(answer.flips);

    if (hasFlips) {
      const gained = marking(answer.made_legal, "gained", "made legal by the flip");
      const lost = marking(answer.made_illegal, "lost", "made illegal by the flip");
      board.draw(answer.board, flipsOverlay(answer), modelOverlay(answer), gained, lost);
    } else {
      board.draw(answer.board);
    }
    repeatIfOutOfSight(answer);
    // The button that was pressed may be gone, and the keyboard should stay in this panel.
    const staysOnBoard = hasFlips && byId("flip-board").contains(document.activeElement);
    if (hadFocus && !staysOnBoard) byId(hasFlips ? "undo-all" : "show-me").focus({ preventScroll: true });
  };
}
