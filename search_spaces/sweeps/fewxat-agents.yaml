version: 1
title: FewXAT's agent with and without a prior
note: >-
  The dense agent has no prior, and learns from base-class labels alone. Untrained, it keeps its
  random weights. None of these rows is in the paper.
options: {backbone: conv4, method: fewxat}
rows:
  - {label: centre patches, options: {method: centre_patches}}
  - {label: "dense agent, untrained", options: {agent: dense, reward: none}}
  - {label: dense agent, options: {agent: dense}}
  - {label: agent with the prior}
columns:
  dataset: [cub]
  shots: [5]
claims:
  - says: An agent with no prior learns where to look
    row: dense agent
    against: [centre patches, "dense agent, untrained"]
  - {says: It is as good as the prior, row: dense agent, against: agent with the prior, margin: 2}
