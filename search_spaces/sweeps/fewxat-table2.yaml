version: 1
title: FewXAT with and without the contrastive loss
published: {paper: fewxat, table: 2}
note: The tested classifier is trained afresh without that loss, which acts only through the agent.
options: {method: fewxat, backbone: resnet10}
rows:
  - label: with contrastive loss
  - label: without contrastive loss
    options: {beta: 0}
columns:
  dataset: [mini_imagenet, cifar_fs, fc100, cub]
  shots: [5, 1]
claims:
  - {says: The contrastive loss helps, row: with contrastive loss, against: without contrastive loss}
