version: 1
source: Chen et al., 2019, in training at the test's shots with Adam
options: {optimizer: adam, lr: 1e-3}
special_cases:
  - when: {test_shots: [1]}
    options: {shots: 1}
