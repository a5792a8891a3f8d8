version: 1
title: What FewXAT's patches cover, and what removing them costs
note: The control greys out the same patches, moved to a random place.
measure: explanations
options: {backbone: conv4}
rows:
  - {label: FewXAT, options: {method: fewxat}}
  - {label: centre patches, options: {method: centre_patches}}
  - {label: random patches, options: {method: random_patches}}
columns:
  dataset: [cub]
claims:
  - {says: The agent covers more parts than the controls, row: FewXAT, against: [centre patches, random patches], of: coverage}
