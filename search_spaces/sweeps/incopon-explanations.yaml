version: 1
title: Whether InCoPoN finds the parts, and what removing the leading one costs
note: The control greys out a part chosen at random. COMET is told where the parts are.
measure: explanations
options: {backbone: conv4}
rows:
  - {label: InCoPoN, options: {method: incopon}}
  - {label: "InCoPoN, joint locator", options: {method: incopon, locator: joint}}
  - {label: COMET, options: {method: comet}}
columns:
  dataset: [cub]
