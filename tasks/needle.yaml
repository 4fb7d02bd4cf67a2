description: Predict text, and retrieve the facts planted in it
_target_: posbench.tasks.needle.Needle
train_length: 64
value_tokens: 3 # of a fact, all of which must be right
path: null # a file or folder; by default the pinned text, which is the same on every machine
pattern: "*" # which file names to read in a folder
recipe:
  # At six layers, each released layout with both kinds has a global layer after a local one.
  model: {layers: 6, reference_context: 1024}
  train: {steps: 850, batch_size: 32, lr: 6e-3, muon_ratio: 2, weight_decay: 0.5}
