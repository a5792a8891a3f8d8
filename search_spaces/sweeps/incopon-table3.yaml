version: 1
title: COMET's concept backbone
published: {paper: incopon, table: 3}
note: COMET is given the queries' true part locations.
options: {method: comet, backbone: conv4}
rows:
  - {label: COMET shared, options: {concept_backbone: shared}}
  - {label: COMET distinct, options: {concept_backbone: distinct}}
  - {label: COMET multi-head, options: {concept_backbone: multi-head}}
columns:
  dataset: [cub]
  shots: [5, 1]
claims:
  - says: The multi-head backbone beats COMET's own
    row: COMET multi-head
    against: [COMET shared, COMET distinct]
