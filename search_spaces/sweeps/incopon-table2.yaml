version: 1
title: InCoPoN's concept weighting
published: {paper: incopon, table: 2}
note: >-
  The rows score one model, whose checkpoint was chosen with probability weights. The paper defines
  a weight as the inverse of the probability and then argues for the probability, so both are here.
options: {method: incopon, backbone: conv4}
rows:
  - {label: equal weights, options: {weighting: equal}}
  - {label: probability weights, options: {weighting: probability}}
  - {label: inverse weights, options: {weighting: inverse}}
columns:
  dataset: [cub]
  shots: [5, 1]
claims:
  - {says: Probability weights beat equal ones, row: probability weights, against: equal weights}
