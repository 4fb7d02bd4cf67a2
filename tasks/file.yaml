description: Your own prompts and answers, from a file
_target_: posbench.tasks.file.File
path: null # with the columns prompt and answer, and optionally length
tokens: words # split at spaces; or characters
train_length: null # by default, half of the file's longest length
guessing: 0 # the share of answers that guessing gets right
