version: 1
title: The ablations of both papers
include: [fewxat-table2, fewxat-table3, fewxat-loss-weights, incopon-table2, incopon-table3]
