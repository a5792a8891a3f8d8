version: 1
title: Both methods' explanations, scored against controls
include: [fewxat-explanations, incopon-explanations]
