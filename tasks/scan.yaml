description: Turn a SCAN command into its actions
_target_: posbench.tasks.scan.Scan
train_length: 25
