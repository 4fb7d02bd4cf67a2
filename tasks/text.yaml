description: Predict the next byte; scored as loss by position
_target_: posbench.tasks.text.Text
train_length: 64
path: null # a file or folder; by default this Python's standard library
pattern: "*" # which file names to read in a folder
