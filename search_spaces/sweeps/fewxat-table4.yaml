version: 1
title: ProtoNet's time with and without FewXAT
published: {paper: fewxat, table: 4}
note: >-
  With FewXAT, training and testing include running the frozen agent. Training that agent comes
  first, and the paper leaves it out. The paper's times are on one Tesla P100.
measure: time
options: {backbone: conv4}
rows:
  - {label: with FewXAT, options: {method: fewxat}}
  - {label: without FewXAT, options: {method: protonet}}
columns:
  dataset: [mini_imagenet]
  shots: [5, 1]
claims:
  - {says: The classifier trains faster on patches, row: with FewXAT, against: without FewXAT, of: training}
  - {says: The classifier tests faster on patches, row: with FewXAT, against: without FewXAT, of: testing}
