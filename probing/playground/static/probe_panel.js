// The board that a layer's probe reads.

import { changing, flipping } from "./actions.js";
import { byId, onChange, setOptions, setText, whyNoPrediction } from "./page.js";
import { flipsOverlay } from "./real_panel.js";

const CONFIDENT = 0.99;

function confidenceOverlay(confidence) {
  return (square) => ({
    text: confidence[square] < CONFIDENT ? Math.floor(100 * confidence[square]) : "",
    words: `confidence ${percent(confidence[square])}`,
  });
}

function describeScore(answer, layer) {
  const scores = answer.checkpoint.probe_scores;
  // For each rule set of a mixture, only the best layer is scored.
  const scored = answer.rules ? String(scores.best_layer) : layer;
  if (scores.accuracy?.[scored] === undefined) return "";
  const games = answer.rules ? `${answer.rules} games` : "games";
  const probe = scored === layer ? "this probe" : `only layer ${scored}'s probe was scored, and it`;
  const share = (fraction) => `${(100 * fraction).toFixed(1)}%`;
  const warning = scores.warning ? ` Caution: ${scores.warning}.` : "";
  return (
    `On held-out ${games}, ${probe} reads ${share(scores.accuracy[scored])} of squares. The strongest ` +
    `baseline with no trained model, ${scores.control}, reads ${share(scores.control_accuracy)}.${warning}`
  );
}

function chooseLayer(state, checkpoint) {
  const layers = checkpoint.probed_layers.map(String);
  const best = String(checkpoint.probe_scores.best_layer);
  return [state.layer, best, layers.at(-1)].find((layer) => layers.includes(layer));
}

export function probePanel(game) {
  const onChoose = (square) => game.do(flipping(squareName(square)));
  const board = new OthelloBoard(byId("probe-board"), "The board that the probe reads", onChoose);
  onChange("layer", (layer) => game.do(changing({ layer }), { isNewEntry: false }));

  function drawReading(answer, layer) {
    const hasFlips = answer.flips.length > 0;
    const isEdited = hasFlips && Number(layer) >= Math.min(...answer.checkpoint.edit.layers);
    const truth = isEdited ? answer.board : answer.before.board;
    const read = answer.probed_boards[layer];
    board.draw(read, flipsOverlay(answer), misreadOverlay(read, truth), confidenceOverlay(answer.confidence[layer]));

    const size = truth.replaceAll("#", "").length;
    const nWrong = [...truth].filter((symbol, square) => symbol !== read[square]).length;
    const probe = answer.rules ? `${answer.rules} probe` : "probe";
    setText(
      "reading",
      `The ${probe} reads ${size - nWrong} of the ${isEdited ? "flipped" : "real"} board's ${size} squares right.`,
      hasFlips && !isEdited && "The edit is made after this layer.",
      isEdited && "The real test is whether the moves follow.",
    );
  }

  return (state, answer) => {
    const { checkpoint } = answer;
    const layer = chooseLayer(state, checkpoint);
    for (const id of ["probe-board", "layer-label", "probe-key"]) byId(id).hidden = !layer;
    byId("probe-command").hidden = checkpoint.can_flip;
    setText("probe-command", checkpoint.probe_command);
    setText("probe-score", describeScore(answer, layer));
    setOptions("layer", checkpoint.probed_layers.map((each) => [each, each]), layer);
    byId("probe-board").inert = !answer.has_prediction;

    if (!layer) {
      setText("reading", `${capitalised(checkpoint.probe_problem).replace(/\.$/, "")}. Run this, and then reload the page:`);
    } else if (answer.has_prediction) {
      drawReading(answer, layer);
    } else {
      board.draw(answer.board.replace(/[XO]/g, "."));
      setText("reading", whyNoPrediction(answer));
    }
  };
}
