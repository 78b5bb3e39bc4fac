// Starts the page. A panel wires its own controls, and returns the function that draws it.

import { attentionPanel } from "./attention_panel.js";
import { flipPanel } from "./flip_panel.js";
import { Game } from "./game.js";
import { mixturePanel } from "./mixture_panel.js";
import { RUN } from "./page.js";
import { probePanel } from "./probe_panel.js";
import { realPanel } from "./real_panel.js";
import { saliencyPanel } from "./saliency_panel.js";
import { toolbar } from "./toolbar.js";

const game = new Game();
for (const panel of [toolbar, realPanel, probePanel, flipPanel, saliencyPanel, attentionPanel]) {
  game.addPanel(panel(game));
}
if (RUN.rule_sets.length > 1) game.addPanel(mixturePanel(game));
window.addEventListener("popstate", () => game.openAddress());
game.openAddress();
