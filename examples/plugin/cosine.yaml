version: 1
title: InCoPoN's Table 1, with cosine prototypes
plugins: [cosine_prototypes]
extends: incopon-table1
rows:
  - {label: Cosine prototypes, options: {method: cosine_prototypes}}
  - {label: ProtoNet with global pooling, options: {method: protonet, backbone: pooled_conv4}}
claims:
  - {says: Cosines beat squared distances, row: Cosine prototypes, against: ProtoNet}
