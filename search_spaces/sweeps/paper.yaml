version: 1
title: Every table of both papers
include:
  - fewxat-table1
  - fewxat-table2
  - fewxat-table3
  - fewxat-table4
  - fewxat-table5
  - fewxat-loss-weights
  - incopon-table1
  - incopon-table2
  - incopon-table3
