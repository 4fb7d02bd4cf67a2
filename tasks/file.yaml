description: Your own prompts and answers, from a file
_target_: posbench.tasks.file.File
path: null # with the columns prompt and answer, and optionally length
tokens: words # split at spaces; or characters
train_length: null # by default, half of the longest length that is common in the file
guessing: null # the share that guessing gets right; by default, the commonest training answer's
