version: 1
title: FewXAT's agent beside fixed patches, its own prior and the paper's reward
note: >-
  With alpha=0 no reward reaches the agent, so its patches follow the contrast with the image's
  border alone. Only the whole image and random patches are controls of the paper.
options: {backbone: conv4, method: fewxat}
rows:
  - {label: whole image, options: {method: protonet}}
  - {label: random patches, options: {method: random_patches}}
  - {label: centre patches, options: {method: centre_patches}}
  - {label: "centre patches, overlapping", options: {method: centre_patches, spread: 0.5}}
  - {label: "FewXAT, prior alone", options: {alpha: 0}}
  - {label: "FewXAT, the paper's reward", options: {reward: paper}}
  - {label: FewXAT}
columns:
  dataset: [cub]
  shots: [5]
claims:
  - {says: FewXAT beats random patches (the paper), row: FewXAT, against: random patches}
  - says: FewXAT is within 0.5 of the whole image, or better (the paper)
    row: FewXAT
    against: whole image
    margin: 0.5
  - says: FewXAT beats fixed patches (added)
    row: FewXAT
    against: [centre patches, "centre patches, overlapping"]
  - says: A reward for each image teaches the agent something (added)
    row: FewXAT
    against: ["FewXAT, prior alone", "FewXAT, the paper's reward"]
